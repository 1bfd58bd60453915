//! libvirt describes everything in XML.

use capi_provider_contract::cloud::{Error, ErrorKind, Result};
use serde::de::DeserializeOwned;

/// As `format!`, but each value is escaped, so it stays text whoever wrote it. `concat!` keeps the
/// template from naming a variable by itself, which would not be.
macro_rules! xml {
    ($template:literal $(, $name:ident = $value:expr)* $(,)?) => {
        format!(concat!($template) $(, $name = quick_xml::escape::escape($value.to_string()))*)
    };
}
pub(super) use xml;

pub fn parse<T: DeserializeOwned>(xml: &str) -> Result<T> {
    quick_xml::de::from_str(xml).map_err(|error| {
        Error::new(
            ErrorKind::Unavailable,
            format!("libvirt's XML cannot be read: {error}"),
        )
    })
}
