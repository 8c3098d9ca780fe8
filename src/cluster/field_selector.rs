//! Field selectors, in which a name must stay text.

/// The field selector for objects with this name.
pub fn named(name: &str) -> String {
    format!("metadata.name={}", name.replace('\\', "\\\\").replace(',', "\\,").replace('=', "\\="))
}
