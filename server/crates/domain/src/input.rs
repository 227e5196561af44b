//! Reading what operators type, and saying what is wrong with it.

use std::{borrow::Borrow, fmt, ops::RangeInclusive, str::FromStr, sync::Arc};

use rust_decimal::Decimal;
use serde::{
    Deserialize, Deserializer, Serialize,
    de::{DeserializeOwned, Error as _},
};
use serde_json::Value;

/// A bad value, with the dotted path of the field that holds it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, thiserror::Error)]
#[error("{field}: {problem}")]
pub struct Invalid {
    pub field: String,
    pub problem: String,
}

impl Invalid {
    pub fn new(field: impl Into<String>, problem: impl Into<String>) -> Self {
        Self { field: field.into(), problem: problem.into() }
    }
}

pub fn ensure(holds: bool, field: &str, problem: impl Into<String>) -> Result<(), Invalid> {
    if holds { Ok(()) } else { Err(Invalid::new(field, problem)) }
}

pub fn ensure_within(field: &str, value: u64, range: RangeInclusive<u64>) -> Result<(), Invalid> {
    ensure(range.contains(&value), field, format!("must be from {} to {}", range.start(), range.end()))
}

/// Checks a name or note that will be shown on one line.
pub fn ensure_line(field: &str, text: &str, max_bytes: usize) -> Result<(), Invalid> {
    ensure(text.len() <= max_bytes, field, format!("must be at most {max_bytes} bytes"))?;
    ensure(!text.chars().any(char::is_control), field, "must not contain control characters")
}

pub fn web_address(field: &str, typed: &str) -> Result<url::Url, Invalid> {
    ensure_line(field, typed.trim(), 2000)?;
    let url = url::Url::parse(typed).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    url.ok_or_else(|| Invalid::new(field, "must be a full address, starting with https:// or http://"))
}

/// Deserialises a document, naming the field at fault.
pub fn parse<T: DeserializeOwned>(document: Value) -> Result<T, Invalid> {
    ensure(document.is_object(), "body", "must be a JSON object")?;
    serde_path_to_error::deserialize(document).map_err(|error| {
        let (path, problem) = (error.path().to_string(), error.inner().to_string());
        // serde reports a missing field at its parent.
        match problem.strip_prefix("missing field `").and_then(|rest| rest.strip_suffix('`')) {
            Some(name) if path == "." => Invalid::new(name, "is required"),
            Some(name) => Invalid::new(format!("{path}.{name}"), "is required"),
            None => Invalid::new(path, problem),
        }
    })
}

/// Deserialises a JSON string or number through `FromStr`, so that forms and scripts share one parser.
pub fn scalar<'de, D, T>(deserializer: D) -> Result<T, D::Error>
where
    D: Deserializer<'de>,
    T: FromStr<Err: fmt::Display>,
{
    match Value::deserialize(deserializer)? {
        Value::String(text) => text.trim().parse().map_err(D::Error::custom),
        Value::Number(number) => number.to_string().parse().map_err(D::Error::custom),
        _ => Err(D::Error::custom("must be a string or a number")),
    }
}

/// Deserialises a list that may also be written as one comma-separated string.
pub fn list<'de, D: Deserializer<'de>, T: DeserializeOwned>(deserializer: D) -> Result<Vec<T>, D::Error> {
    let items = match Value::deserialize(deserializer)? {
        Value::Array(items) => items,
        Value::String(text) => {
            text.split([',', '\n']).map(str::trim).filter(|item| !item.is_empty()).map(Value::from).collect()
        }
        _ => return Err(D::Error::custom("must be a list")),
    };
    items.into_iter().map(|item| T::deserialize(item).map_err(D::Error::custom)).collect()
}

/// Parses a number that is not negative, with optional commas between thousands.
pub fn decimal(text: &str) -> Result<Decimal, String> {
    let text = text.trim();
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    let mut groups = whole.split(',');
    let first = groups.next().unwrap_or_default();
    let commas_are_thousands = (1..=3).contains(&first.len())
        && !first.starts_with('0')
        && groups.all(|group| group.len() == 3)
        && !fraction.contains(',');
    if text.contains(',') && !commas_are_thousands {
        return Err("has an ambiguous comma: write decimals with a point, as in 1.50".into());
    }
    let plain = text.replace(',', "");
    let number = Decimal::from_str_exact(&plain)
        .or_else(|_| Decimal::from_scientific(&plain))
        .map_err(|_| "must be a number, such as 12 or 1,000")?;
    if number < Decimal::ZERO { Err("must not be negative".into()) } else { Ok(number) }
}

/// Implements `Serialize` and `Deserialize` through `Display` and `FromStr`.
macro_rules! serde_as_text {
    ($name:ty) => {
        impl serde::Serialize for $name {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> std::result::Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(
                deserializer: D,
            ) -> std::result::Result<Self, D::Error> {
                $crate::input::scalar(deserializer)
            }
        }
    };
}
pub(crate) use serde_as_text;

/// Declares an enum whose variants are words in JSON, SQL and on the command line.
/// Letter case and the choice of space, dash or underscore do not matter on input.
#[macro_export]
macro_rules! words {
    ($(#[$meta:meta])* $name:ident { $($(#[$variant_meta:meta])* $variant:ident = $word:literal),+ $(,)? }) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        $(#[$meta])*
        pub enum $name { $($(#[$variant_meta])* $variant),+ }

        impl $name {
            pub const ALL: &[Self] = &[$(Self::$variant),+];

            pub const fn as_str(self) -> &'static str {
                match self { $(Self::$variant => $word),+ }
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str(self.as_str())
            }
        }

        impl std::str::FromStr for $name {
            type Err = String;

            fn from_str(text: &str) -> std::result::Result<Self, String> {
                match text.trim().to_lowercase().replace([' ', '-'], "_").as_str() {
                    $($word => Ok(Self::$variant),)+
                    _ => Err(format!("must be one of: {}", [$($word),+].join(", "))),
                }
            }
        }

        impl schemars::JsonSchema for $name {
            fn schema_name() -> std::borrow::Cow<'static, str> {
                stringify!($name).into()
            }

            fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
                schemars::json_schema!({"type": "string", "enum": [$($word),+]})
            }
        }

        impl serde::Serialize for $name {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> std::result::Result<S::Ok, S::Error> {
                serializer.serialize_str(self.as_str())
            }
        }

        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> std::result::Result<Self, D::Error> {
                $crate::input::scalar(deserializer)
            }
        }
    };
}

/// A whole number that may be typed as `1,000`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Count(pub u64);

impl Count {
    /// Exact in JavaScript, and within what a structured header field can carry.
    pub const MAX: u64 = 999_999_999_999_999;
}

impl FromStr for Count {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let number = decimal(text.trim_end().trim_end_matches('%'))?;
        // `1.000` is a thousand in much of the world, and one in the rest.
        if !number.is_integer() || number.scale() == 3 {
            return Err("must be a whole number, such as 12 or 1,000".into());
        }
        let count = u64::try_from(number).ok().filter(|count| *count <= Self::MAX);
        count.map(Self).ok_or_else(|| "is too large".into())
    }
}

impl fmt::Display for Count {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let digits = self.0.to_string();
        for (index, digit) in digits.char_indices() {
            let starts_group = index > 0 && (digits.len() - index).is_multiple_of(3);
            write!(f, "{}{digit}", if starts_group { "," } else { "" })?;
        }
        Ok(())
    }
}

impl<'de> Deserialize<'de> for Count {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        scalar(deserializer)
    }
}

/// The id of a plan or a provider. It is kept in lower case, so that `Pro` and `pro` are one plan.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Slug(Arc<str>);

impl Slug {
    pub(crate) fn known(slug: &'static str) -> Self {
        Self(slug.into())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for Slug {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let slug = text.trim().to_lowercase();
        let sound = slug.len() <= 64
            && slug.starts_with(|first: char| first.is_ascii_alphanumeric())
            && slug.chars().all(|each| each.is_ascii_alphanumeric() || "-_.".contains(each));
        if sound {
            Ok(Self(slug.into()))
        } else {
            Err("must be 1 to 64 letters, digits, dashes, dots or underscores, such as team-2".into())
        }
    }
}

impl fmt::Display for Slug {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl Borrow<str> for Slug {
    fn borrow(&self) -> &str {
        &self.0
    }
}

serde_as_text!(Slug);

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::config::Plan;

    #[test]
    fn counts_are_read_as_people_type_them() {
        for typed in ["1000", " 1,000 ", "1e3", "1000.0"] {
            assert_eq!(typed.parse(), Ok(Count(1000)), "{typed}");
        }
        assert_eq!(Count(1_234_567).to_string(), "1,234,567");
    }

    #[test]
    fn ambiguous_or_impossible_counts_are_refused() {
        for typed in ["1.000", "1,5", "0,100", "-1", "2.5", "", "ten", "1e30"] {
            assert!(typed.parse::<Count>().is_err(), "{typed}");
        }
    }

    #[test]
    fn errors_name_the_nested_field() {
        let field = |document| parse::<Plan>(document).unwrap_err().field;
        assert_eq!(field(json!({"limits": {"requests_per_dya": 1}})), "limits.requests_per_dya");
        assert_eq!(field(json!({"limits": {"usd_per_day": "-1"}})), "limits.usd_per_day");
        assert_eq!(field(json!({"upgrade": {}})), "upgrade.plan");
    }
}
