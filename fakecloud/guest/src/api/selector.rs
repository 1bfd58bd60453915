//! Label and field selectors.

use serde_json::Value;

use crate::boot::items;

#[derive(Debug, Default)]
pub struct Selector(Vec<Requirement>);

#[derive(Debug)]
struct Requirement {
    subject: Subject,
    /// Without values, it asks only whether the subject is there.
    values: Option<Vec<String>>,
    negated: bool,
}

#[derive(Debug)]
enum Subject {
    Label(String),
    Field(String),
}

impl Selector {
    pub fn parse(labels: &str, fields: &str) -> Result<Self, String> {
        let labels = terms(labels)
            .map(|term| label(term).ok_or_else(|| format!("invalid label selector {term:?}")));
        let fields = terms(fields)
            .map(|term| field(term).ok_or_else(|| format!("invalid field selector {term:?}")));
        labels.chain(fields).collect::<Result<_, _>>().map(Self)
    }

    /// From a LabelSelector, as objects hold them.
    pub fn of(selector: &Value) -> Self {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let labels = selector["matchLabels"].as_object().into_iter().flatten();
        let labels = labels.map(|(key, value)| Requirement {
            subject: Subject::Label(key.clone()),
            values: Some(vec![text(value)]),
            negated: false,
        });
        let expressions = items(&selector["matchExpressions"]).map(|expression| {
            let operator = expression["operator"].as_str();
            Requirement {
                subject: Subject::Label(text(&expression["key"])),
                values: matches!(operator, Some("In" | "NotIn"))
                    .then(|| items(&expression["values"]).map(text).collect()),
                negated: matches!(operator, Some("NotIn" | "DoesNotExist")),
            }
        });
        Self(labels.chain(expressions).collect())
    }

    pub fn selects_all(&self) -> bool {
        self.0.is_empty()
    }

    pub fn matches(&self, object: &Value) -> bool {
        self.0.iter().all(
            |Requirement {
                 subject,
                 values,
                 negated,
             }| {
                let actual = match subject {
                    Subject::Label(key) => object["metadata"]["labels"][key]
                        .as_str()
                        .map(str::to_owned),
                    Subject::Field(path) => Some(
                        match path.split('.').fold(object, |value, step| &value[step]) {
                            Value::String(text) => text.clone(),
                            Value::Null if path == "spec.unschedulable" => "false".into(),
                            Value::Null => String::new(),
                            other => other.to_string(),
                        },
                    ),
                };
                actual.is_some_and(|actual| {
                    values
                        .as_ref()
                        .is_none_or(|values| values.contains(&actual))
                }) != *negated
            },
        )
    }
}

/// Splits at the commas that are outside parentheses.
fn terms(selector: &str) -> impl Iterator<Item = &str> {
    let mut inside = false;
    let separator = move |c| {
        inside = c == '(' || inside && c != ')';
        c == ',' && !inside
    };
    selector
        .split(separator)
        .map(str::trim)
        .filter(|term| !term.is_empty())
}

/// The subject, the value, and whether it is negated.
fn comparison(term: &str) -> Option<(&str, &str, bool)> {
    let (operator, (subject, value)) = ["!=", "==", "="]
        .into_iter()
        .find_map(|op| Some((op, term.split_once(op)?)))?;
    Some((subject.trim(), value.trim(), operator == "!="))
}

fn is_word(text: &str) -> bool {
    text.chars()
        .all(|c| c.is_ascii_alphanumeric() || "-_./".contains(c))
}

fn field(term: &str) -> Option<Requirement> {
    let (path, value, negated) =
        comparison(term).filter(|(path, ..)| !path.is_empty() && is_word(path))?;
    Some(Requirement {
        subject: Subject::Field(path.into()),
        values: Some(vec![value.into()]),
        negated,
    })
}

fn label(term: &str) -> Option<Requirement> {
    let (key, values, negated) = if let Some((head, list)) = term.split_once('(') {
        let (key, operator) = head.trim_end().rsplit_once(' ')?;
        let negated = ["in", "notin"]
            .iter()
            .position(|known| *known == operator)?
            == 1;
        (
            key,
            Some(list.strip_suffix(')')?.split(',').map(str::trim).collect()),
            negated,
        )
    } else if let Some((key, value, negated)) = comparison(term) {
        (key, Some(vec![value]), negated)
    } else {
        term.strip_prefix('!')
            .map_or((term, None, false), |key| (key, None, true))
    };
    let key = key.trim();
    let valid =
        !key.is_empty() && is_word(key) && values.iter().flatten().all(|value| is_word(value));
    let values = values.map(|values| values.into_iter().map(str::to_owned).collect());
    valid.then(|| Requirement {
        subject: Subject::Label(key.into()),
        values,
        negated,
    })
}
