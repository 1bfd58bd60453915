//! One run of the harness on the toy, and the verdicts that it should give.

use crate::{
    harness::{Trial, edited},
    support::{Output, must_rules},
    toy::Mistake,
};

/// A timeout that must run out for a mistake to show. Only those are cut short.
#[derive(Clone, Copy, Debug)]
pub enum Timeout {
    Provision,
    Delete,
    React,
}

#[derive(Default)]
pub struct Case {
    mistakes: Vec<Mistake>,
    pub fails: Vec<&'static str>,
    passes: Vec<&'static str>,
    short: Vec<Timeout>,
    shown: Vec<&'static str>,
    has_pools: bool,
    edit: Option<(&'static str, &'static str)>,
    skips: Vec<&'static str>,
    arguments: Vec<String>,
    check: Option<fn(&Output) -> bool>,
}

/// Each rule fails for the mistake beside it. They can share a run if no mistake would fail another's rule.
pub fn fails(proofs: &[(&'static str, Mistake)]) -> Case {
    let (fails, mistakes): (Vec<_>, _) = proofs.iter().copied().unzip();
    Case {
        has_pools: fails.iter().any(|rule| rule.starts_with("pool-")),
        fails,
        mistakes,
        ..Case::default()
    }
}

/// A way of working that a harness could take for a mistake.
pub fn passes(habit: Mistake, rules: &[&'static str]) -> Case {
    Case::default().also(habit).passing(rules)
}

impl Case {
    pub fn also(mut self, mistake: Mistake) -> Self {
        self.mistakes.push(mistake);
        self
    }

    pub fn passing(mut self, rules: &[&'static str]) -> Self {
        self.has_pools |= rules.iter().any(|rule| rule.starts_with("pool-"));
        self.passes.extend(rules);
        self
    }

    pub fn skipping(mut self, rules: &[&'static str]) -> Self {
        self.skips.extend(rules);
        self
    }

    /// With one change to the config.
    pub fn editing(mut self, from: &'static str, to: &'static str) -> Self {
        self.edit = Some((from, to));
        self
    }

    pub fn after(mut self, timeouts: &[Timeout]) -> Self {
        self.short.extend(timeouts);
        self
    }

    /// Text that the report must hold.
    pub fn showing(mut self, text: &'static str) -> Self {
        self.shown.push(text);
        self
    }

    pub fn with_pools(mut self) -> Self {
        self.has_pools = true;
        self
    }

    pub fn argument(mut self, argument: impl Into<String>) -> Self {
        self.arguments.push(argument.into());
        self
    }

    pub fn checking(mut self, check: fn(&Output) -> bool) -> Self {
        self.check = Some(check);
        self
    }

    fn trial(&self, seconds: u32) -> Trial {
        let only = [&self.fails[..], &self.passes, &self.skips]
            .concat()
            .join(",");
        let mut trial = if self.has_pools {
            Trial::with_pools(&self.mistakes, &["--only", &only])
        } else if let Some((from, to)) = self.edit {
            let (trial, config) = edited(from, to, &self.mistakes, &["--only", &only]);
            trial.keeping(config)
        } else {
            Trial::new(&self.mistakes, &["--only", &only])
        };
        trial.command.args(&self.arguments);
        for timeout in &self.short {
            let name = format!("{timeout:?}").to_uppercase();
            trial.command.env(name, format!("{seconds}s"));
        }
        trial
    }

    /// What is wrong with the outcome. On a busy machine the harness may say that it could not judge within the short
    /// timeouts. Then, and only then, it gets longer ones.
    pub fn flaw(&self, run: fn(&mut Trial) -> Output) -> Option<String> {
        let mut output = run(&mut self.trial(4));
        if output.code == 2 && !self.short.is_empty() {
            output = run(&mut self.trial(30));
        }
        let gives = |verdict: &str, rules: &[&str]| {
            let found = output.with(verdict);
            found.len() == rules.len() && found.iter().all(|id| rules.contains(&id.as_str()))
        };
        let fails_must = self.fails.iter().any(|rule| must_rules().contains(*rule));
        // The bootstrap data, plain and in base64.
        let hidden = ["bootstrap-marker", "I2Nsb3VkLWNvbmZp"];
        let has_evidence = |rule: &&str| {
            let result = output.result(rule);
            let mut evidence = result["evidence"].as_array().unwrap().iter();
            evidence.all(|found| found["verdict"] != "fail" || found["timeline"][0].is_string())
        };
        let holds = gives("fail", &self.fails)
            && gives("pass", &self.passes)
            && gives("skip", &self.skips)
            && self.fails.iter().all(has_evidence)
            && output.code == i32::from(fails_must)
            && self.shown.iter().all(|text| output.out.contains(text))
            && !hidden.iter().any(|text| output.out.contains(text))
            && self.check.is_none_or(|check| check(&output));
        let Self {
            mistakes,
            fails,
            passes,
            ..
        } = self;
        let Output { code, out, err } = &output;
        (!holds).then(|| {
            format!("{mistakes:?} should fail {fails:?} and pass {passes:?}; exit code {code}:\n{err}{out}")
        })
    }
}
