//! clusterctl's variables, filled into the text before it is parsed, as clusterctl does.

use std::collections::BTreeMap;

use super::{MAX_BYTES, Problem};

const MAX_NESTING: usize = 8;
/// Bounds the search for a closing brace, which would otherwise be quadratic.
const MAX_EXPRESSION_BYTES: usize = 64 << 10;

/// How `${VAR}` is filled in. The process's environment is never consulted.
///
/// `${VAR:=default}`, `${VAR:-default}` and `${VAR=default}` give the default when `VAR` is unset or empty, and `$$` is
/// one `$`. A default may span lines. `${VAR^^}`, `${VAR,,}` and `${VAR/old/new}` (also with `//`, `/#`, `/%`) work too.
#[derive(Clone, Default)]
pub struct Variables {
    values: BTreeMap<String, String>,
    mode: Mode,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Mode {
    #[default]
    Strict,
    Lenient,
    /// Lenient about values, and strict about syntax.
    Checking,
    Verbatim,
}

/// Text with its variables filled in.
pub(super) struct Expanded {
    pub text: String,
    /// Pairs of a line in `text` and its line in the file, wherever a value changed the count.
    shifts: Vec<(usize, usize)>,
}

impl Expanded {
    pub fn source_line(&self, line: usize) -> usize {
        match self.shifts[..self.shifts.partition_point(|&(from, _)| from <= line)].last() {
            Some((from, source)) => source + (line - from),
            None => line,
        }
    }
}

impl Variables {
    /// A variable with no value and no default is an error, which names all such variables.
    pub fn strict() -> Self {
        Self::default()
    }

    /// For linting: a variable with no value and no default becomes the text `$VAR`, which parses wherever it stands.
    /// On a line of its own it becomes nothing.
    pub fn lenient() -> Self {
        Self {
            mode: Mode::Lenient,
            ..Self::default()
        }
    }

    /// Leaves every `$` as it is, for files that clusterctl never sees.
    pub fn verbatim() -> Self {
        Self {
            mode: Mode::Verbatim,
            ..Self::default()
        }
    }

    /// Sets one variable.
    pub fn set(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.values.insert(name.into(), value.into());
        self
    }

    /// Sets many.
    pub fn set_all(
        self,
        values: impl IntoIterator<Item = (impl Into<String>, impl Into<String>)>,
    ) -> Self {
        values
            .into_iter()
            .fold(self, |all, (name, value)| all.set(name, value))
    }

    pub(super) fn checking() -> Self {
        Self {
            mode: Mode::Checking,
            ..Self::default()
        }
    }

    fn is_lenient(&self) -> bool {
        matches!(self.mode, Mode::Lenient | Mode::Checking)
    }

    pub(super) fn expand(&self, text: &str) -> Result<Expanded, Problem> {
        if self.mode == Mode::Verbatim {
            return Ok(Expanded {
                text: text.to_owned(),
                shifts: Vec::new(),
            });
        }
        let mut pass = Pass {
            variables: self,
            line: 1,
            may_span_lines: true,
            missing: BTreeMap::new(),
        };
        let mut out = Expanded {
            text: String::with_capacity(text.len()),
            shifts: Vec::new(),
        };
        let mut rest = text;
        let mut out_line = 1;
        while !rest.is_empty() {
            let (piece, after) = rest.split_at(pass.piece_length(rest));
            rest = after;
            let start = out.text.len();
            pass.fill(piece, 0, &mut out.text)?;
            // Such a variable brings whole lines of YAML, or none. Text in its place would not parse.
            if self.is_lenient()
                && piece.trim_start().starts_with("${")
                && is_only_variables(&out.text[start..])
            {
                out.text.truncate(start);
                out.text.push('\n');
            }
            let read = piece.matches('\n').count();
            let written = out.text[start..].matches('\n').count();
            if read != written {
                out.shifts
                    .extend((1..written).map(|extra| (out_line + extra, pass.line)));
                out.shifts.push((out_line + written, pass.line + read));
            }
            out_line += written;
            pass.line += read;
        }
        match pass.missing.values().min() {
            None => Ok(out),
            Some(&line) => {
                let names = pass.missing.into_keys().collect::<Vec<_>>().join(", ");
                Err(Problem::at(
                    line,
                    format!("no value for {names}; set each variable, or give it a default"),
                ))
            }
        }
    }
}

struct Pass<'a> {
    variables: &'a Variables,
    line: usize,
    /// False once an expression was never closed, since looking far ahead from each would be quadratic.
    may_span_lines: bool,
    missing: BTreeMap<String, usize>,
}

impl Pass<'_> {
    /// The length of the first line, and of the further lines that its expressions run on to.
    fn piece_length(&mut self, text: &str) -> usize {
        let line_end = |from: usize| {
            text[from..]
                .find('\n')
                .map_or(text.len(), |at| from + at + 1)
        };
        let mut end = line_end(0);
        let mut at = 0;
        while self.may_span_lines
            && let Some(found) = text[at..end].find('$')
        {
            at += found + 1;
            if text[at..].starts_with('$') {
                at += 1;
            } else if let Some(inside) = text[at..].strip_prefix('{') {
                match closing_brace(inside) {
                    Some(length) => at += length + 2,
                    None => self.may_span_lines = false,
                }
                if at >= end {
                    end = line_end(at);
                }
            }
        }
        end
    }

    fn fill(&mut self, mut text: &str, depth: usize, out: &mut String) -> Result<(), Problem> {
        while let Some((before, after)) = text.split_once('$') {
            out.push_str(before);
            text = after;
            let Some(inside) = after.strip_prefix('{') else {
                out.push('$');
                text = after.strip_prefix('$').unwrap_or(after);
                continue;
            };
            match closing_brace(inside) {
                Some(end)
                    if depth < MAX_NESTING && self.substitute(&inside[..end], depth, out)? =>
                {
                    text = &inside[end + 1..];
                }
                _ if self.variables.mode == Mode::Lenient => {
                    out.push('$');
                    break;
                }
                _ => {
                    let cause = "`${` starts neither ${VAR} nor ${VAR:=default}; write `$${` for the text itself";
                    return Err(Problem::at(self.line, cause));
                }
            }
            if out.len() > MAX_BYTES {
                return Err(Problem::too_large());
            }
        }
        out.push_str(text);
        Ok(())
    }

    /// Writes the value of what stands between the braces. False if that is no known form.
    fn substitute(
        &mut self,
        expression: &str,
        depth: usize,
        out: &mut String,
    ) -> Result<bool, Problem> {
        let mut expression = expression.trim_start();
        if self.variables.is_lenient() {
            // The length of a value.
            expression = expression.strip_prefix('#').unwrap_or(expression);
        }
        let end = expression
            .find(|c: char| !c.is_ascii_alphanumeric() && c != '_')
            .unwrap_or(expression.len());
        let (name, operation) = expression.split_at(end);
        let value = self.variables.values.get(name).map(String::as_str);
        if name.is_empty() {
            return Ok(false);
        }
        if let Some(default) = [":=", ":-", "=", ":?", ":+"]
            .iter()
            .find_map(|sign| operation.strip_prefix(sign))
        {
            match value {
                None | Some("") => self.fill(default, depth + 1, out)?,
                Some(value) => out.push_str(value),
            }
            return Ok(true);
        }
        if let Some(rule) = operation.strip_prefix('/') {
            out.push_str(&replace(value.unwrap_or_default(), rule));
            return Ok(true);
        }
        let convert = match operation.trim_end() {
            "" => str::to_owned,
            "^^" => str::to_uppercase,
            ",," => str::to_lowercase,
            // A substring, a trim or a capital: a linter needs only to know that clusterctl takes it.
            other
                if self.variables.is_lenient()
                    && (other.starts_with([':', '#', '%']) || ["^", ","].contains(&other)) =>
            {
                str::to_owned
            }
            _ => return Ok(false),
        };
        match value {
            Some(value) => out.push_str(&convert(value)),
            None if self.variables.is_lenient() => out.extend(["$", name]),
            None => _ = self.missing.entry(name.to_owned()).or_insert(self.line),
        }
        Ok(true)
    }
}

/// Whether the text is nothing but what lenient variables leave: `$A`, or `$A$B`.
fn is_only_variables(text: &str) -> bool {
    let is_variable = |word: &str| {
        word.starts_with('$')
            && word
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || "$_".contains(c))
    };
    !text.trim().is_empty() && text.split_whitespace().all(is_variable)
}

fn closing_brace(text: &str) -> Option<usize> {
    let (mut open, mut previous) = (0, 0);
    for (at, byte) in text.bytes().enumerate().take(MAX_EXPRESSION_BYTES) {
        match byte {
            b'{' if previous == b'$' => open += 1,
            b'}' if open == 0 => return Some(at),
            b'}' => open -= 1,
            _ => {}
        }
        previous = byte;
    }
    None
}

fn replace(value: &str, rule: &str) -> String {
    let (anchor, rule) = rule.split_at(usize::from(rule.starts_with(['/', '#', '%'])));
    let (old, new) = rule.split_once('/').unwrap_or((rule, ""));
    match anchor {
        "/" => value.replace(old, new),
        "#" => value
            .strip_prefix(old)
            .map_or(value.to_owned(), |rest| format!("{new}{rest}")),
        "%" => value
            .strip_suffix(old)
            .map_or(value.to_owned(), |rest| format!("{rest}{new}")),
        _ => value.replacen(old, new, 1),
    }
}
