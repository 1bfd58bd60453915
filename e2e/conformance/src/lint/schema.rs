//! Walks an OpenAPI schema, and says where it differs from what the contract needs.

use serde_json::Value;

/// What core reads.
#[derive(Clone, Copy)]
pub enum Shape {
    String,
    Boolean,
    Integer,
    /// A string or a number.
    Quantity,
    List(&'static Shape),
    Map(&'static Shape),
    /// The fields that it must have, and those that it may have.
    Object(
        &'static [(&'static str, Shape)],
        &'static [(&'static str, Shape)],
    ),
}

/// A place in a schema, which may hold nothing.
#[derive(Clone)]
pub struct Field<'a> {
    pub schema: &'a Value,
    /// As users write it: `status.addresses[].type`.
    pub path: String,
    /// Within the CRD, for finding the line.
    pub pointer: String,
    /// It is not declared, but the API server would keep it.
    open: bool,
    /// A field of the parent that differs only in case.
    misspelt: Option<&'a str>,
}

/// Where, and what is wrong there.
pub struct Mismatch {
    pub pointer: String,
    pub seen: String,
}

impl<'a> Field<'a> {
    pub fn root(crd: &'a Value, version: usize) -> Self {
        let pointer = format!("/spec/versions/{version}/schema/openAPIV3Schema");
        let schema = crd.pointer(&pointer).unwrap_or(&Value::Null);
        Self {
            schema,
            path: String::new(),
            pointer,
            open: false,
            misspelt: None,
        }
    }

    pub fn at(&self, path: &str) -> Self {
        path.split('.')
            .filter(|name| !name.is_empty())
            .fold(self.clone(), |field, name| field.child(name))
    }

    pub fn child(&self, name: &str) -> Self {
        let path = if self.path.is_empty() {
            name.to_owned()
        } else {
            format!("{}.{name}", self.path)
        };
        let mut child = self.step(
            &self.schema["properties"][name],
            path,
            &format!("properties/{name}"),
        );
        child.misspelt = self.names().find(|other| other.eq_ignore_ascii_case(name));
        child.open |= !child.declared()
            && !matches!(
                self.schema["additionalProperties"],
                Value::Null | Value::Bool(false)
            );
        child
    }

    pub fn items(&self) -> Self {
        self.step(&self.schema["items"], format!("{}[]", self.path), "items")
    }

    pub fn values(&self) -> Self {
        let mut values = self.step(
            &self.schema["additionalProperties"],
            format!("{}.*", self.path),
            "additionalProperties",
        );
        values.open |= *values.schema == true;
        values
    }

    fn step(&self, schema: &'a Value, path: String, pointer: &str) -> Self {
        let open = !schema.is_object() && (self.open || self.preserves());
        Self {
            schema,
            path,
            pointer: format!("{}/{pointer}", self.pointer),
            open,
            misspelt: None,
        }
    }

    fn preserves(&self) -> bool {
        self.schema["x-kubernetes-preserve-unknown-fields"] == true
    }

    pub fn declared(&self) -> bool {
        self.schema.is_object()
    }

    /// Whether the API server would store a value here.
    pub fn kept(&self) -> bool {
        self.declared() || self.open
    }

    pub fn names(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        self.schema["properties"]
            .as_object()
            .into_iter()
            .flatten()
            .map(|(name, _)| name.as_str())
    }

    pub fn required(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        self.schema["required"]
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(Value::as_str)
    }

    pub fn mismatch(&self, what: impl std::fmt::Display) -> Mismatch {
        Mismatch {
            pointer: self.pointer.clone(),
            seen: format!("{} {what}", self.path),
        }
    }

    /// Fails if the field would be dropped, or can only hold something else.
    pub fn check(&self, shape: Shape) -> Result<(), Mismatch> {
        let found = self.schema["type"].as_str().unwrap_or_default();
        let int_or_string = self.schema["x-kubernetes-int-or-string"] == true;
        if self.open || (found.is_empty() && self.preserves()) {
            return Ok(());
        }
        if !self.declared() {
            let hint = self
                .misspelt
                .map(|name| format!(" (there is a {name}: case matters)"))
                .unwrap_or_default();
            return Err(self.mismatch(format!("is not in the schema{hint}")));
        }
        match (shape, found) {
            (Shape::String, "string")
            | (Shape::Boolean, "boolean")
            | (Shape::Integer, "integer") => Ok(()),
            (Shape::Quantity, "string" | "integer") => Ok(()),
            (Shape::String | Shape::Integer | Shape::Quantity, "") if int_or_string => Ok(()),
            (Shape::List(item), "array") => self.items().check(*item),
            (Shape::Map(value), "object") if self.names().next().is_none() => {
                self.values().check(*value)
            }
            (Shape::Map(value), "object") => self
                .names()
                .try_for_each(|name| self.child(name).check(*value)),
            (Shape::Object(required, optional), "object") => {
                required
                    .iter()
                    .try_for_each(|(name, shape)| self.child(name).check(*shape))?;
                optional
                    .iter()
                    .try_for_each(|(name, shape)| self.child(name).check_if_declared(*shape))
            }
            _ => {
                let found = match found {
                    "array" => "a list".into(),
                    "object" if self.values().declared() => "a map".into(),
                    "object" | "integer" => format!("an {found}"),
                    "" => "of no type".into(),
                    _ => format!("a {found}"),
                };
                Err(self.mismatch(format!("is {found}, not {}", shape.name())))
            }
        }
    }

    pub fn check_if_declared(&self, shape: Shape) -> Result<(), Mismatch> {
        if self.declared() {
            self.check(shape)
        } else {
            Ok(())
        }
    }
}

impl Shape {
    pub fn name(self) -> &'static str {
        match self {
            Self::String => "a string",
            Self::Boolean => "a boolean",
            Self::Integer => "an integer",
            Self::Quantity => "a quantity",
            Self::List(_) => "a list",
            Self::Map(_) => "a map",
            Self::Object(..) => "an object",
        }
    }
}
