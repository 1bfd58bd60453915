//! Builds JSON values from the YAML parser's events. Serde would lose the lines, and quote values in its errors.

use std::collections::HashMap;

use serde_json::{Map, Number, Value};
use serde_saphyr::granit_parser::{Event, Options, Parser, ScalarStyle, StrInput, Tag};

use super::{Problem, variables::Expanded};

const MAX_DEPTH: usize = 128;
/// Bounds the memory that anchors and aliases may add to a file.
const MAX_COPIED_BYTES: usize = 64 << 20;
/// Bounds the memory of a file that is all punctuation. Published components have a few hundred thousand.
const MAX_NODES: usize = 4_000_000;
/// About what one value costs in memory, its text aside.
const NODE_BYTES: usize = 128;

#[derive(Clone)]
pub(super) struct Node {
    pub value: Value,
    pub lines: Lines,
}

/// The line of a value, and of each value in it. A list's items have empty keys.
#[derive(Clone)]
pub(super) struct Lines {
    pub line: usize,
    children: Vec<(String, Lines)>,
}

impl Lines {
    fn at(line: usize) -> Self {
        Self {
            line,
            children: Vec::new(),
        }
    }

    pub fn find(&self, pointer: &str) -> usize {
        let mut here = self;
        for step in pointer.split('/').skip(1) {
            let step = step.replace("~1", "/").replace("~0", "~");
            let by_key = here.children.iter().rfind(|(key, _)| *key == step);
            let by_index = || {
                here.children
                    .get(step.parse::<usize>().ok()?)
                    .filter(|(key, _)| key.is_empty())
            };
            let Some((_, child)) = by_key.or_else(by_index) else {
                break;
            };
            here = child;
        }
        here.line
    }

    pub fn take(&mut self, key: &str) -> Self {
        let at = self.children.iter().rposition(|(name, _)| name == key);
        at.map_or(Self::at(self.line), |at| self.children.remove(at).1)
    }

    /// Never ends: items whose lines are not known get the list's.
    pub fn into_items(self) -> impl Iterator<Item = Self> {
        self.children
            .into_iter()
            .map(|(_, lines)| lines)
            .chain(std::iter::repeat(Self::at(self.line)))
    }
}

pub(super) fn documents(source: &Expanded) -> Result<Vec<Node>, Problem> {
    let mut options = Options::default();
    options.set_emit_comments(false);
    let parser = Parser::new_from_str_with_options(&source.text, options);
    let reader = Reader {
        parser,
        source,
        anchors: HashMap::new(),
        nodes: 0,
        copied: 0,
    };
    reader
        .all()
        .or_else(|problem| json_stream(source).ok_or(problem))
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

struct Reader<'a> {
    parser: Parser<'a, StrInput<'a>>,
    source: &'a Expanded,
    anchors: HashMap<usize, Node>,
    nodes: usize,
    copied: usize,
}

impl<'a> Reader<'a> {
    fn all(mut self) -> Result<Vec<Node>, Problem> {
        let mut documents = Vec::new();
        loop {
            match self.next()? {
                (Event::StreamEnd, _) => return Ok(documents),
                (event, line) if event.is_node() => documents.push(self.node(event, line, 0)?),
                _ => {}
            }
        }
    }

    fn next(&mut self) -> Result<(Event<'a>, usize), Problem> {
        match self.parser.next_event() {
            Some(Ok((event, span))) => Ok((event, self.source.source_line(span.start.line()))),
            Some(Err(error)) => {
                let line = error.marker().line();
                // Pasted from a web page, and invisible. The parser stumbles on that line or the next.
                let mut near = self
                    .source
                    .text
                    .lines()
                    .skip(line.saturating_sub(2))
                    .take(2);
                let hint = if near.any(|text| text.contains('\u{a0}')) {
                    "; replace the no-break space near it"
                } else {
                    ""
                };
                Err(Problem::at(
                    self.source.source_line(line),
                    format!("bad YAML: {}{hint}", error.kind()),
                ))
            }
            None => Err(Problem::whole("bad YAML: it ends too early")),
        }
    }

    fn node(&mut self, event: Event<'a>, line: usize, depth: usize) -> Result<Node, Problem> {
        self.nodes += 1;
        if self.nodes > MAX_NODES {
            return Err(Problem::at(
                line,
                format!("more than the limit of {MAX_NODES} values; split the file"),
            ));
        }
        if depth > MAX_DEPTH {
            return Err(too_deep(line));
        }
        let anchor = event.anchor_id();
        let node = match event {
            Event::Scalar(text, style, _, tag) => Node {
                value: scalar(text.into_owned(), style, tag.as_deref()),
                lines: Lines::at(line),
            },
            Event::SequenceStart(..) => self.sequence(line, depth)?,
            Event::MappingStart(..) => self.mapping(line, depth)?,
            Event::Alias(id) => {
                let node = self
                    .anchors
                    .get(&id)
                    .ok_or_else(|| Problem::at(line, "an alias stands in its own anchor"))?;
                charge(&mut self.copied, &node.value, line, depth)?;
                node.clone()
            }
            _ => return Err(Problem::at(line, "bad YAML: expected a value")),
        };
        if let Some(anchor) = anchor {
            charge(&mut self.copied, &node.value, line, depth)?;
            self.anchors.insert(anchor, node.clone());
        }
        Ok(node)
    }

    fn sequence(&mut self, line: usize, depth: usize) -> Result<Node, Problem> {
        let (mut items, mut lines) = (Vec::new(), Lines::at(line));
        loop {
            let item = match self.next()? {
                (Event::SequenceEnd, _) => {
                    return Ok(Node {
                        value: items.into(),
                        lines,
                    });
                }
                (event, line) => self.node(event, line, depth + 1)?,
            };
            items.push(item.value);
            lines.children.push((String::new(), item.lines));
        }
    }

    fn mapping(&mut self, line: usize, depth: usize) -> Result<Node, Problem> {
        let (mut fields, mut lines) = (Map::new(), Lines::at(line));
        loop {
            let (event, key_line) = self.next()?;
            let merges = matches!(event.scalar(), Some(("<<", ScalarStyle::Plain)));
            let key = match event {
                Event::MappingEnd => {
                    return Ok(Node {
                        value: fields.into(),
                        lines,
                    });
                }
                Event::Scalar(text, _, 0, _) => text.into_owned(),
                event => match self.node(event, key_line, depth + 1)?.value {
                    Value::String(text) => text,
                    _ => {
                        return Err(Problem::at(
                            key_line,
                            "a key must be text; is this an unrendered {{ template }}?",
                        ));
                    }
                },
            };
            let (event, line) = self.next()?;
            let child = self.node(event, line, depth + 1)?;
            if merges {
                merge(&mut fields, child.value, key_line)?;
            } else {
                // The last of two equal keys wins, as in kubectl and clusterctl.
                fields.insert(key.clone(), child.value);
                lines.children.push((
                    key,
                    Lines {
                        line: key_line,
                        ..child.lines
                    },
                ));
            }
        }
    }
}

fn too_deep(line: usize) -> Problem {
    Problem::at(
        line,
        format!("nested deeper than the limit of {MAX_DEPTH} levels"),
    )
}

/// Counts a copy of `value` against the limits, before it is made.
fn charge(copied: &mut usize, value: &Value, line: usize, depth: usize) -> Result<(), Problem> {
    *copied += NODE_BYTES + value.as_str().map_or(0, str::len);
    if *copied > MAX_COPIED_BYTES {
        let limit = MAX_COPIED_BYTES >> 20;
        return Err(Problem::at(
            line,
            format!("aliases expand past the limit of {limit} MiB; use fewer of them"),
        ));
    }
    match value {
        _ if depth > MAX_DEPTH => Err(too_deep(line)),
        Value::Array(items) => items
            .iter()
            .try_for_each(|item| charge(copied, item, line, depth + 1)),
        Value::Object(fields) => fields.iter().try_for_each(|(key, field)| {
            *copied += 2 * key.len();
            charge(copied, field, line, depth + 1)
        }),
        _ => Ok(()),
    }
}

fn merge(fields: &mut Map<String, Value>, from: Value, line: usize) -> Result<(), Problem> {
    match from {
        Value::Array(maps) => maps
            .into_iter()
            .try_for_each(|map| merge(fields, map, line)),
        Value::Object(map) => {
            for (key, value) in map {
                fields.entry(key).or_insert(value);
            }
            Ok(())
        }
        _ => Err(Problem::at(line, "`<<` can only merge maps")),
    }
}

fn scalar(text: String, style: ScalarStyle, tag: Option<&Tag>) -> Value {
    let typed = match tag {
        Some(tag) => matches!(tag.core_suffix(), Some("int" | "float" | "bool" | "null")),
        None => style == ScalarStyle::Plain,
    };
    match text.as_str() {
        _ if !typed => text.into(),
        "" | "~" | "null" | "Null" | "NULL" => Value::Null,
        "true" | "True" | "TRUE" | "yes" | "Yes" | "YES" | "y" | "Y" | "on" | "On" | "ON" => {
            true.into()
        }
        "false" | "False" | "FALSE" | "no" | "No" | "NO" | "n" | "N" | "off" | "Off" | "OFF" => {
            false.into()
        }
        _ => number(&text).map_or_else(|| text.into(), Value::Number),
    }
}

fn number(text: &str) -> Option<Number> {
    if !text.starts_with(|c: char| c.is_ascii_digit() || "+-.".contains(c)) {
        return None;
    }
    let text = text.replace('_', "");
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(&text);
    let (radix, digits) = match unsigned.split_at_checked(2) {
        Some(("0x", digits)) => (16, digits),
        Some(("0o", digits)) => (8, digits),
        Some(("0b", digits)) => (2, digits),
        _ if unsigned.starts_with('0') => (8, unsigned),
        _ => (10, unsigned),
    };
    match u64::from_str_radix(digits, radix).map(i128::from) {
        Ok(whole) => Number::from_i128(if text.starts_with('-') { -whole } else { whole }),
        Err(_) => Number::from_f64(text.parse().ok()?),
    }
}
