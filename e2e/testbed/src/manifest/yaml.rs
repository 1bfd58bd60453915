//! Reads YAML as kubectl does, and keeps the line of each value.

use std::{fmt, panic, thread};

use serde::de::{Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};
use serde_saphyr::budget::{BudgetBreach, EnforcingPolicy, check_yaml_budget};
use serde_saphyr::{DuplicateKeyPolicy, Error, Location, NonFiniteFloatPolicy, Options, Spanned};

use super::{Problem, lines::Lines, variables::Expanded};

const MAX_DEPTH: usize = 128;
/// Bounds the memory that anchors and aliases may add to a file.
const MAX_COPIED_BYTES: usize = 64 << 20;
/// Bounds the memory of a file that is all punctuation. Published components have a few hundred thousand.
const MAX_NODES: usize = 4_000_000;
/// About what one value costs in memory, its text aside.
const NODE_BYTES: usize = 128;
/// In a debug build, the library needs up to 8 MiB of stack for `MAX_DEPTH` levels, and the caller may have 2.
const STACK_BYTES: usize = 32 << 20;

pub(super) struct Node {
    pub value: Value,
    pub lines: Lines,
}

pub(super) fn documents(source: &Expanded) -> Result<Vec<Node>, Problem> {
    thread::scope(|scope| {
        let reader = thread::Builder::new().stack_size(STACK_BYTES);
        let reader = reader
            .spawn_scoped(scope, || read(source))
            .map_err(Problem::whole)?;
        reader.join().unwrap_or_else(|it| panic::resume_unwind(it))
    })
}

fn read(source: &Expanded) -> Result<Vec<Node>, Problem> {
    let options = options(source);
    // Counting is several times quicker than reading, so a file that may hold too many values is counted first.
    if source.text.len() > MAX_NODES
        && let Some(budget) = options.budget.clone()
        && let Ok(report) = check_yaml_budget(&source.text, budget, EnforcingPolicy::AllContent)
        && matches!(report.breached, Some(BudgetBreach::Nodes { .. }))
    {
        return Err(Problem::whole(too_many_values()));
    }
    match serde_saphyr::from_multiple_with_options(&source.text, options) {
        Ok(documents) => Ok(documents.into_iter().map(|it| node(it, source)).collect()),
        Err(error) => json_stream(source).ok_or_else(|| problem(&error, source)),
    }
}

fn options(source: &Expanded) -> Options {
    serde_saphyr::options! {
        budget: serde_saphyr::budget! {
            max_depth: MAX_DEPTH,
            max_nodes: MAX_NODES,
            max_total_scalar_bytes: source.text.len() + MAX_COPIED_BYTES,
            max_recorded_anchor_bytes: MAX_COPIED_BYTES,
            max_recorded_anchor_events: MAX_COPIED_BYTES / NODE_BYTES,
            // The limits above bound all of these.
            max_events: usize::MAX,
            max_documents: usize::MAX,
            max_aliases: usize::MAX,
            max_anchors: usize::MAX,
            max_merge_keys: usize::MAX,
            enforce_alias_anchor_ratio: false,
        },
        alias_limits: serde_saphyr::alias_limits! {
            max_total_replayed_events: MAX_COPIED_BYTES / NODE_BYTES,
        },
        duplicate_keys: DuplicateKeyPolicy::PassThrough,
        legacy_octal_numbers: true,
        null_as_string: true,
        ignore_binary_tag_for_string: true,
        non_finite_float_policy: NonFiniteFloatPolicy::PassThrough,
        emit_comments: false,
        with_snippet: false,
    }
}

/// JSON objects one after another, as `jq` prints them, are not YAML.
fn json_stream(source: &Expanded) -> Option<Vec<Node>> {
    let text = &source.text;
    let mut stream = serde_json::Deserializer::from_str(text).into_iter::<Map<String, Value>>();
    let (mut nodes, mut line, mut counted) = (Vec::new(), 1, 0);
    loop {
        let start = text.len() - text[stream.byte_offset()..].trim_start().len();
        line += text[counted..start].matches('\n').count();
        counted = start;
        let Some(object) = stream.next() else {
            return Some(nodes);
        };
        nodes.push(Node {
            value: object.ok()?.into(),
            lines: Lines::at(source.source_line(line)),
        });
    }
}

/// In our own words, since the library's may quote a value.
fn problem(error: &Error, source: &Expanded) -> Problem {
    let line = error.location().map(line_of);
    let cause = cause(error);
    let Some(line) = line else {
        return Problem::whole(cause);
    };
    // Pasted from a web page, and invisible. The parser stumbles on that line or the next.
    let mut near = source.text.lines().skip(line.saturating_sub(2)).take(2);
    let hint = if near.any(|text| text.contains('\u{a0}')) {
        "; replace the no-break space near it"
    } else {
        ""
    };
    Problem::at(source.source_line(line), cause + hint)
}

fn cause(error: &Error) -> String {
    let too_many_aliases = format!(
        "aliases expand past the limit of {} MiB; use fewer of them",
        MAX_COPIED_BYTES >> 20
    );
    match error {
        Error::AliasError { error, .. } => cause(error),
        Error::Budget { breach, .. } => match breach {
            BudgetBreach::Depth { .. } => {
                format!("nested deeper than the limit of {MAX_DEPTH} levels")
            }
            BudgetBreach::Nodes { .. } => too_many_values(),
            _ => too_many_aliases,
        },
        Error::AliasReplayLimitExceeded { .. } => too_many_aliases,
        // The parser's own, which names only the syntax.
        Error::ExternalMessage { msg, .. } => format!("bad YAML: {msg}"),
        Error::UnknownAnchor { .. } => {
            "bad YAML: an alias names no anchor; quote it if it is text".into()
        }
        Error::RecursiveReferencesRequireWeakTypes { .. } => {
            "an alias stands in its own anchor".into()
        }
        Error::MergeValueNotMapOrSeqOfMaps { .. } => "`<<` can only merge maps".into(),
        Error::Unexpected { .. } => {
            "a key must be text; is this an unrendered {{ template }}?".into()
        }
        _ => "bad YAML: a value cannot be read; check its tag and its indentation".into(),
    }
}

fn too_many_values() -> String {
    format!("more than the limit of {MAX_NODES} values; split the file")
}

fn line_of(location: Location) -> usize {
    usize::try_from(location.line()).unwrap_or_default()
}

fn node(yaml: Spanned<Yaml>, source: &Expanded) -> Node {
    let mut lines = Lines::at(source.source_line(line_of(yaml.referenced)));
    let value = match yaml.value {
        Yaml::Scalar(value) => value,
        Yaml::NotFinite => spelling(yaml.defined, &source.text).into(),
        Yaml::List(list) => {
            let mut items = Vec::new();
            for item in list {
                let item = node(item, source);
                items.push(item.value);
                lines.children.push((String::new(), item.lines));
            }
            items.into()
        }
        Yaml::Map(entries) => {
            let mut fields = Map::new();
            for (key, field) in entries {
                let mut field = node(field, source);
                field.lines.line = source.source_line(line_of(key.referenced));
                // The last of two equal keys wins, as in kubectl and clusterctl.
                fields.insert(key.value.clone(), field.value);
                lines.children.push((key.value, field.lines));
            }
            fields.into()
        }
    };
    Node { value, lines }
}

fn spelling(location: Location, text: &str) -> Option<&str> {
    let span = location.span();
    let start = usize::try_from(span.byte_offset()?).ok()?;
    let length = usize::try_from(span.byte_len()?).ok()?;
    text.get(start..start + length)
}

/// A value whose parts know where they stand.
enum Yaml {
    Scalar(Value),
    /// Such as `.inf`, or the commit `1234e567`. JSON has no such number, so it stays as it was written.
    NotFinite,
    List(Vec<Spanned<Yaml>>),
    Map(Vec<(Spanned<String>, Spanned<Yaml>)>),
}

impl<'de> Deserialize<'de> for Yaml {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(YamlVisitor)
    }
}

struct YamlVisitor;

impl<'de> Visitor<'de> for YamlVisitor {
    type Value = Yaml;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("any value")
    }

    fn visit_unit<E>(self) -> Result<Yaml, E> {
        Ok(Yaml::Scalar(Value::Null))
    }

    fn visit_bool<E>(self, value: bool) -> Result<Yaml, E> {
        Ok(Yaml::Scalar(value.into()))
    }

    fn visit_i64<E>(self, value: i64) -> Result<Yaml, E> {
        Ok(Yaml::Scalar(value.into()))
    }

    fn visit_u64<E>(self, value: u64) -> Result<Yaml, E> {
        Ok(Yaml::Scalar(value.into()))
    }

    fn visit_str<E>(self, value: &str) -> Result<Yaml, E> {
        Ok(Yaml::Scalar(value.into()))
    }

    fn visit_f64<E>(self, value: f64) -> Result<Yaml, E> {
        Ok(if value.is_finite() {
            Yaml::Scalar(value.into())
        } else {
            Yaml::NotFinite
        })
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Yaml, A::Error> {
        let items = std::iter::from_fn(|| list.next_element().transpose());
        items.collect::<Result<_, _>>().map(Yaml::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Yaml, A::Error> {
        let entries = std::iter::from_fn(|| map.next_entry().transpose());
        entries.collect::<Result<_, _>>().map(Yaml::Map)
    }
}
