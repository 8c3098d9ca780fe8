//! The values that a template handles. Cloning one is cheap and shares it, as in Go.

use std::cell::{Ref, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;

use super::budget::{Budget, deeper};
use super::error::Outcome;

#[derive(Clone, Default)]
pub enum Value {
    /// Absent or null.
    #[default]
    Nil,
    Bool(bool),
    Int(i64),
    Float(f64),
    Text(Rc<str>),
    Bytes(Rc<[u8]>),
    List(Rc<[Value]>),
    Map(Map),
}

pub type Entries = BTreeMap<Rc<str>, Value>;

#[derive(Clone)]
pub struct Map {
    entries: Rc<RefCell<Entries>>,
    pub shape: Shape,
}

/// Which names a map answers to besides its keys. `range` and `toJson` see the keys alone.
#[derive(Clone, Copy, PartialEq)]
pub enum Shape {
    Plain,
    /// Go's `map[string]string`, where `index` gives empty text for an absent key.
    Strings,
    /// Part of the object: also answers to Go's field names and getters.
    Struct,
    /// Part of a Cluster: the same, and its text fields are empty when unset.
    ClusterStruct,
    /// What `.` is at the start.
    Root,
    /// What `semver` returns.
    Version,
}

impl Map {
    pub fn new(entries: Entries, shape: Shape) -> Self {
        Self { entries: Rc::new(RefCell::new(entries)), shape }
    }

    pub fn with_shape(&self, shape: Shape) -> Self {
        Self { entries: self.entries.clone(), shape }
    }

    pub fn get(&self, key: &str) -> Option<Value> {
        self.borrow().get(key).cloned()
    }

    pub fn borrow(&self) -> Ref<'_, Entries> {
        self.entries.borrow()
    }

    /// A copy to iterate over, so that the map may change meanwhile.
    pub fn entries(&self, budget: &Budget) -> Outcome<Entries> {
        let entries = self.borrow();
        budget.steps(entries.len())?;
        budget.bytes(entries.keys().map(|key| key.len()).sum())?;
        Ok(entries.clone())
    }

    pub fn insert(&self, key: Rc<str>, value: Value) {
        self.entries.borrow_mut().insert(key, value);
    }

    pub fn remove(&self, key: &str) {
        self.entries.borrow_mut().remove(key);
    }

    pub fn clear(&self) {
        self.entries.take();
    }
}

impl Value {
    pub fn is_true(&self) -> bool {
        match self {
            Self::Nil => false,
            Self::Bool(value) => *value,
            Self::Int(value) => *value != 0,
            Self::Float(value) => *value != 0.0,
            _ => self.length().is_some_and(|length| length > 0),
        }
    }

    pub fn length(&self) -> Option<usize> {
        match self {
            Self::Nil => Some(0),
            Self::Text(text) => Some(text.len()),
            Self::Bytes(bytes) => Some(bytes.len()),
            Self::List(items) => Some(items.len()),
            Self::Map(map) => Some(map.borrow().len()),
            Self::Bool(_) | Self::Int(_) | Self::Float(_) => None,
        }
    }

    pub fn as_bytes(&self) -> Option<&[u8]> {
        match self {
            Self::Text(text) => Some(text.as_bytes()),
            Self::Bytes(bytes) => Some(bytes),
            _ => None,
        }
    }

    /// Its type, for messages.
    pub fn noun(&self) -> &'static str {
        match self {
            Self::Nil => "nothing",
            Self::Bool(_) => "a boolean",
            Self::Int(_) => "an integer",
            Self::Float(_) => "a decimal number",
            Self::Text(_) => "text",
            Self::Bytes(_) => "bytes",
            Self::List(_) => "a list",
            Self::Map(_) => "a map",
        }
    }

    /// Go's `reflect.DeepEqual`.
    pub fn equals(&self, other: &Self, budget: &Budget) -> Outcome<bool> {
        equal(self, other, budget, 0)
    }
}

fn equal(left: &Value, right: &Value, budget: &Budget, depth: usize) -> Outcome<bool> {
    budget.steps(1)?;
    if left.length() != right.length() {
        return Ok(false);
    }
    match (left, right) {
        (Value::Nil, Value::Nil) => Ok(true),
        (Value::Bool(left), Value::Bool(right)) => Ok(left == right),
        (Value::Int(left), Value::Int(right)) => Ok(left == right),
        (Value::Float(left), Value::Float(right)) => Ok(left == right),
        (Value::List(left), Value::List(right)) => {
            all_equal(left.iter().zip(right.iter()), budget, depth)
        }
        (Value::Map(left), Value::Map(right)) => {
            let (left, right) = (left.entries(budget)?, right.entries(budget)?);
            Ok(left.keys().eq(right.keys())
                && all_equal(left.values().zip(right.values()), budget, depth)?)
        }
        _ => match (left.as_bytes(), right.as_bytes()) {
            (Some(left), Some(right)) => budget.bytes(left.len()).map(|()| left == right),
            _ => Ok(false),
        },
    }
}

fn all_equal<'a>(
    pairs: impl Iterator<Item = (&'a Value, &'a Value)>,
    budget: &Budget,
    depth: usize,
) -> Outcome<bool> {
    for (left, right) in pairs {
        if !equal(left, right, budget, deeper(depth)?)? {
            return Ok(false);
        }
    }
    Ok(true)
}

impl From<bool> for Value {
    fn from(value: bool) -> Self {
        Self::Bool(value)
    }
}

impl From<usize> for Value {
    fn from(count: usize) -> Self {
        Self::Int(i64::try_from(count).unwrap_or(i64::MAX))
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self::Text(text.into())
    }
}
