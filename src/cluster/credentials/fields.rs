//! Reads the fields of a credential document, with errors that name a field and never its value.

use base64::Engine;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use serde_json::Value;

use super::{Result, refuse};

const BASE64: GeneralPurpose = GeneralPurpose::new(
    &base64::alphabet::STANDARD,
    GeneralPurposeConfig::new().with_decode_padding_mode(DecodePaddingMode::Indifferent),
);

/// A map in which null, an empty string and a missing key all mean "not set".
#[derive(Clone, Copy)]
pub struct Fields<'a>(pub &'a Value);

impl<'a> Fields<'a> {
    pub fn text(self, name: &str) -> Result<Option<&'a str>> {
        match &self.0[name] {
            Value::Null => Ok(None),
            Value::String(text) => Ok(Some(text.as_str()).filter(|text| !text.is_empty())),
            _ => refuse(format!("{name} must be text: put it in quotes")),
        }
    }

    pub fn string(self, name: &str) -> Result<Option<String>> {
        Ok(self.text(name)?.map(|text| text.trim().to_owned()))
    }

    /// Text that YAML may have read as a number or a boolean, such as the name `1`.
    pub fn scalar(self, name: &str) -> Result<Option<String>> {
        match &self.0[name] {
            value @ (Value::Number(_) | Value::Bool(_)) => Ok(Some(value.to_string())),
            _ => Ok(self.text(name)?.map(str::to_owned)),
        }
    }

    pub fn flag(self, name: &str) -> Result<bool> {
        match &self.0[name] {
            Value::Null => Ok(false),
            Value::Bool(flag) => Ok(*flag),
            _ => refuse(format!("{name} must be true or false, without quotes")),
        }
    }

    pub fn map(self, name: &str) -> Result<Option<Self>> {
        match &self.0[name] {
            Value::Null => Ok(None),
            map @ Value::Object(_) => Ok(Some(Self(map))),
            _ => refuse(format!("{name} must be a map: check its indentation")),
        }
    }

    pub fn list(self, name: &str) -> Result<&'a [Value]> {
        match &self.0[name] {
            Value::Null => Ok(&[]),
            Value::Array(items) => Ok(items),
            _ => refuse(format!("{name} must be a list")),
        }
    }

    pub fn strings(self, name: &str) -> Result<Vec<String>> {
        let text = |item: &Value| match item {
            Value::String(text) => Ok(text.clone()),
            _ => refuse(format!("every item of {name} must be text: put it in quotes")),
        };
        self.list(name)?.iter().map(text).collect()
    }

    pub fn pem(self, name: &str) -> Result<Option<Vec<u8>>> {
        self.text(name)?.map(|text| decode_pem(text, name)).transpose()
    }
}

/// PEM from its base64, which may be wrapped, or PEM that was pasted as it is.
pub fn decode_pem(text: &str, field: &str) -> Result<Vec<u8>> {
    if text.contains("-----BEGIN") {
        return Ok(text.into());
    }
    if matches!(text, "DATA+OMITTED" | "REDACTED") {
        return refuse(format!(
            "{field} was left out by `kubectl config view`: export it again with --flatten"
        ));
    }
    let unwrapped: String = text.split_whitespace().collect();
    BASE64.decode(unwrapped).or_else(|_| refuse(format!("{field} is not base64: paste it again")))
}
