//! What an unquoted or tagged scalar means to Kubernetes tools.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::Value;

pub fn plain(text: &str) -> Result<Value, &'static str> {
    Ok(match text {
        "" | "~" | "null" | "Null" | "NULL" => Value::Null,
        "y" | "Y" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" | "true" | "True" | "TRUE" => {
            true.into()
        }
        "n" | "N" | "no" | "No" | "NO" | "off" | "Off" | "OFF" | "false" | "False" | "FALSE" => {
            false.into()
        }
        ".nan" | ".NaN" | ".NAN" | ".inf" | ".Inf" | ".INF" | "+.inf" | "+.Inf" | "+.INF"
        | "-.inf" | "-.Inf" | "-.INF" => {
            return Err("Kubernetes objects cannot hold infinity or NaN; put the value in quotes");
        }
        _ => number(text).unwrap_or_else(|| text.into()),
    })
}

/// `standard` is the name after `!!`. Any other tag leaves the text as it is.
pub fn tagged(text: &str, standard: Option<&str>) -> Result<Value, &'static str> {
    const MISFIT: &str = "a value does not fit its !! tag";
    let fits: fn(&Value) -> bool = match standard {
        Some("null") => Value::is_null,
        Some("bool") => Value::is_boolean,
        Some("int") => |value| value.is_i64() || value.is_u64(),
        Some("float") => Value::is_number,
        Some("binary") => {
            let bytes =
                STANDARD.decode(text.split_whitespace().collect::<String>()).map_err(|_| MISFIT)?;
            return Ok(String::from_utf8_lossy(&bytes).into());
        }
        _ => return Ok(text.into()),
    };
    Some(plain(text)?).filter(fits).ok_or(MISFIT)
}

fn number(text: &str) -> Option<Value> {
    if !text.starts_with(|first: char| first.is_ascii_digit() || "+-.".contains(first)) {
        return None;
    }
    let text = text.replace('_', "");
    if let Some(integer) = parse_integer(&text) {
        if let Ok(signed) = i64::try_from(integer) {
            return Some(signed.into());
        }
        if let Ok(unsigned) = u64::try_from(integer) {
            return Some(unsigned.into());
        }
    }
    let float = text.parse::<f64>().ok().filter(|float| float.is_finite())?;
    // On its way through JSON, `1.0` becomes `1`.
    let whole = float.fract() == 0.0 && float.abs() < i64::MAX as f64;
    Some(if whole { (float as i64).into() } else { float.into() })
}

/// An integer as Go writes one: a sign, then `0x`, `0b`, `0o` or a bare `0` for the base.
pub fn parse_integer(text: &str) -> Option<i128> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let (radix, digits) = match unsigned.split_at_checked(2) {
        Some(("0x" | "0X", digits)) => (16, digits),
        Some(("0b" | "0B", digits)) => (2, digits),
        Some(("0o" | "0O", digits)) => (8, digits),
        _ if unsigned.starts_with('0') => (8, unsigned),
        _ => (10, unsigned),
    };
    if digits.starts_with(['+', '-']) {
        return None;
    }
    let size = i128::from_str_radix(digits, radix).ok()?;
    Some(if text.starts_with('-') { -size } else { size })
}
