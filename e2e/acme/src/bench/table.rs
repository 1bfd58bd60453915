//! The results as Markdown tables, aligned so that they read well in a terminal too.

use super::results::{
    Measure, PoolRun, Results, Role, Run, Scenario, Summary, Timed, WholeMeasure, WholeRun, figure,
};
use super::targets::{Bound, MEMORY, TIME, targets};

/// Whom a row has a figure for.
#[derive(Clone, Copy, PartialEq)]
enum For {
    All,
    Providers,
    Acme,
}

const ROWS: [(&str, For, Measure); 20] = [
    ("Provision all, s", For::All, TIME),
    ("Creation to provisioned, p50, s", For::All, |run| {
        run.p50_ms / 1000.0
    }),
    ("Creation to provisioned, p99, s", For::All, |run| {
        run.p99_ms / 1000.0
    }),
    ("Delete all, s", For::All, |run| run.delete_seconds),
    (
        "Provider's CPU, whole run, s",
        For::Providers,
        Run::cpu_seconds,
    ),
    ("… to provision", For::Providers, |run| {
        run.phases.provision.cpu_seconds.provider()
    }),
    ("… in the cloud's process", For::Acme, |run| {
        run.total(|phase| phase.cpu_seconds.helpers)
    }),
    ("Provider's peak memory, MiB", For::Providers, MEMORY),
    ("… in the cloud's process", For::Acme, |run| {
        run.helpers_peak_mib
    }),
    (
        "API server's and etcd's CPU to provision, s",
        For::All,
        |run| run.phases.provision.cpu_seconds.control_plane,
    ),
    ("Driver's CPU to provision, s", For::All, |run| {
        run.phases.provision.cpu_seconds.driver
    }),
    (
        "API writes to provision a machine",
        For::All,
        Run::writes_per_machine,
    ),
    ("API writes to delete a machine", For::All, |run| {
        run.per_machine(run.phases.delete.writes())
    }),
    (
        "API writes at rest and after a restart",
        For::Providers,
        Run::idle_writes,
    ),
    ("Requests: patch, update", For::All, |run| {
        verbs(run, &["patch", "update"])
    }),
    ("Requests: create, delete", For::All, |run| {
        verbs(run, &["create", "delete", "deletecollection"])
    }),
    ("Requests: get", For::All, |run| verbs(run, &["get"])),
    ("Requests: list, watch", For::All, |run| {
        verbs(run, &["list", "watch"])
    }),
    ("Conflicts", For::All, |run| {
        run.total(|phase| phase.conflicts as f64)
    }),
    ("Cloud calls", For::Acme, |run| {
        run.total(|phase| phase.cloud_calls.values().sum::<u64>() as f64)
    }),
];

const WHOLE_ROWS: [(&str, WholeMeasure); 8] = [
    ("All Available, s", |run| run.available_seconds),
    ("Delete all, s", |run| run.delete_seconds),
    ("Provider's CPU, s", WholeRun::cpu_seconds),
    ("… in the cloud's process", |run| run.helpers_cpu_seconds),
    ("Provider's peak memory, MiB", WholeRun::peak_mib),
    ("… in the cloud's process", |run| run.helpers_peak_mib),
    ("Cluster API's CPU, s", |run| run.cluster_api_cpu_seconds),
    ("API server's and etcd's CPU, s", |run| {
        run.control_plane_cpu_seconds
    }),
];

fn verbs(run: &Run, verbs: &[&str]) -> f64 {
    run.total(|phase| verbs.iter().map(|verb| phase.verb(verb)).sum::<u64>() as f64)
}

pub fn tables(results: &Results) -> String {
    let tables = [
        systems(results),
        scale(results),
        whole(results),
        verdicts(results),
    ];
    tables
        .into_iter()
        .chain(pools(results))
        .filter(|rows| rows.len() > 1)
        .map(|rows| markdown(&rows))
        .collect::<Vec<_>>()
        .join("\n")
}

fn cell(Summary { median, low, high }: Summary) -> String {
    let [median, low, high] = [median, low, high].map(figure);
    if low == high {
        median
    } else {
        format!("{median} ({low}–{high})")
    }
}

fn systems(results: &Results) -> Vec<Vec<String>> {
    let systems = results.systems(Scenario::Fleet);
    let Some(first) = systems.first() else {
        return Vec::new();
    };
    // The last peer is the one to compare with, and with none it is the floor.
    let other = systems.iter().rfind(|run| run.role != Role::Acme);
    let compared = results
        .first(Scenario::Fleet, Role::Acme)
        .zip(other.copied());
    let row = |title: &str, summary: &dyn Fn(&Run) -> Option<Summary>| {
        let ratio = compared.map(|(acme, other)| {
            let both = summary(acme)
                .zip(summary(other))
                .filter(|(_, other)| other.median > 0.0);
            both.map(|(acme, other)| format!("{:.2}", acme.median / other.median))
                .unwrap_or_default()
        });
        let cells = systems
            .iter()
            .map(|run| summary(run).map(cell).unwrap_or_default());
        [title.to_owned()]
            .into_iter()
            .chain(cells)
            .chain(ratio)
            .collect()
    };

    let names = systems.iter().map(|run| run.system.clone());
    let ratio = compared.map(|(acme, other)| format!("{} ÷ {}", acme.system, other.system));
    let mut rows = vec![
        [first.shape.to_string()]
            .into_iter()
            .chain(names)
            .chain(ratio)
            .collect(),
    ];
    for (title, whom, measure) in ROWS {
        let applies = |role| {
            matches!(
                (whom, role),
                (For::All, _) | (_, Role::Acme) | (For::Providers, Role::Peer)
            )
        };
        rows.push(row(title, &|run| {
            applies(run.role).then(|| results.summary(run, measure))
        }));
    }
    let idle = results.systems(Scenario::Idle);
    rows.push(row("One machine on an idle system, p50, ms", &|run| {
        idle.iter()
            .find(|idle| idle.system == run.system)
            .map(|idle| results.summary(idle, |run| run.p50_ms))
    }));
    rows
}

fn scale(results: &Results) -> Vec<Vec<String>> {
    let mut rows = vec![
        ["Acme", "Provision all, s", "CPU, s", "Peak memory, MiB"]
            .map(String::from)
            .to_vec(),
    ];
    for run in [Scenario::Spread, Scenario::Large]
        .into_iter()
        .filter_map(|it| results.first(it, Role::Acme))
    {
        let cells =
            [TIME, Run::cpu_seconds, MEMORY].map(|measure| cell(results.summary(run, measure)));
        rows.push([run.shape.to_string()].into_iter().chain(cells).collect());
    }
    rows
}

fn whole(results: &Results) -> Vec<Vec<String>> {
    let Some(first) = results.whole_runs.first() else {
        return Vec::new();
    };
    let systems = results.whole_systems();
    let mut heading = vec![format!("{} whole clusters", first.clusters)];
    heading.extend(systems.iter().map(|runs| runs[0].system.clone()));
    let mut rows = vec![heading];
    for (title, measure) in WHOLE_ROWS {
        let mut row = vec![title.to_owned()];
        for runs in &systems {
            let summary = Summary::of(runs.iter().copied().map(measure));
            row.push(summary.map(cell).unwrap_or_default());
        }
        rows.push(row);
    }
    rows
}

/// A table for each pair of shapes. The host's speed drifts, so the ratio is taken within each round.
fn pools(results: &Results) -> Vec<Vec<Vec<String>>> {
    type Step = fn(&PoolRun) -> &Timed;
    type Cost = fn(&Timed) -> f64;
    let steps: [(_, Step); 3] = [
        ("Scale up", |run| &run.scale_up),
        ("Roll", |run| &run.roll),
        ("Scale to zero", |run| &run.scale_to_zero),
    ];
    let costs: [(_, Cost); 3] = [
        ("time for a member, ms", |it| it.seconds * 1000.0),
        ("API requests for a member", |it| {
            it.phase.all_requests() as f64
        }),
        ("manager's CPU for a member, ms", |it| {
            it.phase.cpu_seconds.manager * 1000.0
        }),
    ];
    let (pairs, _) = results.pool_runs.as_chunks::<2>();
    let table = |[small, large]: &[PoolRun; 2]| {
        let rounds = pairs.iter().filter(|[it, _]| it.shape == small.shape);
        let row = |title: String, measure: &dyn Fn(&PoolRun) -> f64| {
            let pairs = rounds.clone().map(|runs| runs.each_ref().map(measure));
            let columns: [fn([f64; 2]) -> f64; 3] = [|it| it[0], |it| it[1], |it| it[1] / it[0]];
            let cells = columns.map(|it| Summary::of(pairs.clone().map(it)).map(cell));
            [title]
                .into_iter()
                .chain(cells.into_iter().flatten())
                .collect()
        };
        let heading = [
            "Pools",
            &small.shape.to_string(),
            &large.shape.to_string(),
            "Ratio",
        ];
        let mut rows = vec![heading.map(String::from).to_vec()];
        for (name, step) in steps {
            for (what, cost) in costs {
                rows.push(row(format!("{name}: {what}"), &|run| {
                    cost(step(run)) / f64::from(run.shape.pools * run.shape.members)
                }));
            }
        }
        rows.push(row("Manager's peak memory, MiB".into(), &|run| {
            run.manager_peak_mib
        }));
        rows
    };
    // A round has two pairs.
    pairs.iter().take(2).map(table).collect()
}

fn verdicts(results: &Results) -> Vec<Vec<String>> {
    let mut rows = vec![
        ["Target", "Limit", "Measured", "Verdict"]
            .map(String::from)
            .to_vec(),
    ];
    for target in targets(results) {
        let verdict = target.is_met().map_or(
            "not run",
            |is_met| if is_met { "met" } else { "**missed**" },
        );
        let limit = match target.bound {
            Bound::AtMost(limit) => format!("≤ {limit}"),
            Bound::Under(limit) => format!("< {limit}"),
        };
        rows.push(vec![
            target.what,
            limit,
            target.measured.map(cell).unwrap_or_default(),
            verdict.into(),
        ]);
    }
    rows
}

fn markdown(rows: &[Vec<String>]) -> String {
    let escape = |cell: &String| cell.replace('|', "\\|").replace(char::is_control, " ");
    let mut rows: Vec<Vec<_>> = rows
        .iter()
        .map(|row| row.iter().map(escape).collect())
        .collect();
    let width = |column: usize| {
        rows.iter()
            .map(|row| row[column].chars().count())
            .max()
            .unwrap_or(0)
    };
    let widths: Vec<_> = (0..rows[0].len()).map(width).collect();
    rows.insert(1, widths.iter().map(|width| "-".repeat(*width)).collect());
    let line = |row: &Vec<String>| {
        let cells: Vec<_> = row
            .iter()
            .zip(&widths)
            .map(|(cell, width)| format!("{cell:width$}"))
            .collect();
        format!("| {} |\n", cells.join(" | "))
    };
    rows.iter().map(line).collect()
}
