//! Reads YAML and JSON manifests as providers publish them.
//!
//! It takes UTF-8, UTF-16 with a BOM, CRLF, empty documents, `List`s and clusterctl's variables. Scalars mean what they
//! mean to kubectl (YAML 1.1: `yes` is true, `0644` is octal). Errors never quote a file's values.

mod lines;
mod variables;
mod yaml;

use std::{
    fmt,
    fs::File,
    io::Read,
    path::{Path, PathBuf},
};

use serde_json::Value;

use lines::Lines;
pub use variables::Variables;
use yaml::Node;

/// The largest input that is read, before and after variables are filled in.
pub const MAX_BYTES: usize = 32 << 20;

/// One object, and where it came from.
#[derive(Clone)]
pub struct Manifest {
    /// The object. Always a JSON map.
    pub value: Value,
    /// The file, as the caller named it.
    pub file: String,
    /// The object's first line, from 1.
    pub line: usize,
    lines: Lines,
}

impl Manifest {
    /// The string at a JSON pointer such as `/metadata/name`, or `""`.
    pub fn text(&self, pointer: &str) -> &str {
        self.value
            .pointer(pointer)
            .and_then(Value::as_str)
            .unwrap_or_default()
    }

    /// `kind`, or `""`.
    pub fn kind(&self) -> &str {
        self.text("/kind")
    }

    /// `metadata.name`, or `""`.
    pub fn name(&self) -> &str {
        self.text("/metadata/name")
    }

    /// The line of the field at a JSON pointer, or of its nearest parent that exists.
    pub fn line_of(&self, pointer: &str) -> usize {
        self.lines.find(pointer)
    }
}

/// `file:line: Kind name`, and none of the content, which may be a Secret's.
impl fmt::Display for Manifest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{}:{}: {} {}",
            self.file,
            self.line,
            self.kind(),
            self.name()
        )
    }
}

impl fmt::Debug for Manifest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// Why a file could not be read. Shown as `file:line: cause`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Error {
    pub file: String,
    /// Absent when the fault is the whole file's.
    pub line: Option<usize>,
    pub cause: String,
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.line {
            Some(line) => write!(f, "{}:{line}: {}", self.file, self.cause),
            None => write!(f, "{}: {}", self.file, self.cause),
        }
    }
}

impl std::error::Error for Error {}

/// An error that does not know its file yet.
struct Problem {
    line: Option<usize>,
    cause: String,
}

impl Problem {
    fn at(line: usize, cause: impl Into<String>) -> Self {
        Self {
            line: Some(line),
            cause: cause.into(),
        }
    }

    fn whole(cause: impl fmt::Display) -> Self {
        Self {
            line: None,
            cause: cause.to_string(),
        }
    }

    fn too_large() -> Self {
        Self::whole(format!(
            "larger than the limit of {} MiB; split it into several files",
            MAX_BYTES >> 20
        ))
    }

    fn in_file(self, file: impl fmt::Display) -> Error {
        Error {
            file: file.to_string(),
            line: self.line,
            cause: self.cause,
        }
    }
}

/// Reads a file, or every `.yaml`, `.yml` and `.json` file under a folder, in order of name.
pub fn read(path: impl AsRef<Path>, variables: &Variables) -> Result<Vec<Manifest>, Error> {
    let mut manifests = Vec::new();
    for path in files(path.as_ref())? {
        let name = path.display().to_string();
        let file = File::open(&path).map_err(|error| Problem::whole(error).in_file(&name))?;
        manifests.extend(read_from(&name, file, variables)?);
    }
    Ok(manifests)
}

/// The files that [`read`] reads for `path`. Hidden entries and links to folders are left out.
pub fn files(path: &Path) -> Result<Vec<PathBuf>, Error> {
    if !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let entries = path
        .read_dir()
        .and_then(Iterator::collect::<Result<Vec<_>, _>>);
    let mut entries = entries.map_err(|error| Problem::whole(error).in_file(path.display()))?;
    entries.sort_by_key(|entry| entry.file_name());
    let mut found = Vec::new();
    for entry in entries
        .iter()
        .filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."))
    {
        let path = entry.path();
        let extension = path.extension().unwrap_or_default();
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            found.extend(files(&path)?);
        } else if ["yaml", "yml", "json"]
            .iter()
            .any(|known| extension.eq_ignore_ascii_case(known))
        {
            found.push(path);
        }
    }
    Ok(found)
}

/// Reads a stream, such as standard input. `file` names it in errors.
pub fn read_from(
    file: &str,
    reader: impl Read,
    variables: &Variables,
) -> Result<Vec<Manifest>, Error> {
    let mut bytes = Vec::new();
    reader
        .take(MAX_BYTES as u64 + 1)
        .read_to_end(&mut bytes)
        .map_err(|error| Problem::whole(error).in_file(file))?;
    parse(file, bytes, variables)
}

/// Parses bytes or text. `file` names them in errors.
pub fn parse(
    file: &str,
    bytes: impl AsRef<[u8]>,
    variables: &Variables,
) -> Result<Vec<Manifest>, Error> {
    let parse = || {
        let expanded = variables.expand(&text_of(bytes.as_ref())?)?;
        let mut manifests = Vec::new();
        for document in yaml::documents(&expanded)? {
            flatten(file, document, &mut manifests)?;
        }
        Ok(manifests)
    };
    parse().map_err(|problem: Problem| problem.in_file(file))
}

/// Fails where clusterctl would refuse a `${`, whatever the variables are set to. Internal to this workspace.
#[doc(hidden)]
pub fn check_variables(file: &str, text: &str) -> Result<(), Error> {
    Variables::checking()
        .expand(text)
        .map(drop)
        .map_err(|problem| problem.in_file(file))
}

/// A file's bytes as text, with `\n` at the end of each line. It is UTF-8, unless a BOM says UTF-16.
/// `file` names it in errors.
pub fn decode(file: &str, bytes: &[u8]) -> Result<String, Error> {
    text_of(bytes).map_err(|problem| problem.in_file(file))
}

fn text_of(bytes: &[u8]) -> Result<String, Problem> {
    if bytes.len() > MAX_BYTES {
        return Err(Problem::too_large());
    }
    let (text, encoding, is_damaged) = encoding_rs::UTF_8.decode(bytes);
    // Files that were joined with `cat` have a BOM in the middle too.
    let text = text
        .replace("\r\n", "\n")
        .replace('\r', "\n")
        .replace("\n\u{feff}", "\n");
    let line_of = |found: char| {
        1 + text
            .chars()
            .take_while(|&c| c != found)
            .filter(|&c| c == '\n')
            .count()
    };
    if is_damaged {
        let cause = format!("not {} text; save it as UTF-8", encoding.name());
        return Err(Problem::at(line_of(char::REPLACEMENT_CHARACTER), cause));
    }
    // The parser would take a NUL for the end, and lose the rest in silence.
    if text.contains('\0') {
        return Err(Problem::at(
            line_of('\0'),
            "holds a NUL byte; save it as UTF-8 text",
        ));
    }
    Ok(text)
}

fn flatten(
    file: &str,
    Node {
        mut value,
        mut lines,
    }: Node,
    into: &mut Vec<Manifest>,
) -> Result<(), Problem> {
    let kind = value["kind"].as_str().unwrap_or_default();
    if kind == "List" || (kind.ends_with("List") && value["items"].is_array()) {
        return flatten(
            file,
            Node {
                value: value["items"].take(),
                lines: lines.take("items"),
            },
            into,
        );
    }
    match value {
        Value::Null => {}
        Value::Object(_) => into.push(Manifest {
            value,
            file: file.to_owned(),
            line: lines.line,
            lines,
        }),
        Value::Array(items) => {
            for (value, lines) in items.into_iter().zip(lines.into_items()) {
                flatten(file, Node { value, lines }, into)?;
            }
        }
        _ => {
            return Err(Problem::at(
                lines.line,
                "expected an object with apiVersion and kind, found plain text",
            ));
        }
    }
    Ok(())
}
