//! Statements whose shape depends on their input, and reading domain types from rows.

use std::{fmt::Display, str::FromStr};

use spendgate_domain::{input::Slug, money::Usd, period::Timestamp};
use sqlx::{
    Any, AnyConnection, Arguments, AssertSqlSafe, Row,
    any::{AnyArguments, AnyRow},
};

use crate::{Error, Result};

#[derive(Clone, Debug)]
pub(crate) enum Param {
    Int(Option<i64>),
    Text(Option<String>),
    Bytes(Option<Vec<u8>>),
}

macro_rules! param_from {
    ($($kind:ty => |$value:ident| $param:expr;)+) => {
        $(impl From<$kind> for Param {
            fn from($value: $kind) -> Self {
                $param
            }
        })+
    };
}

param_from! {
    i64 => |value| Self::Int(Some(value));
    u64 => |value| Self::Int(Some(value.try_into().unwrap_or(i64::MAX)));
    bool => |value| i64::from(value).into();
    Usd => |value| value.nanos().into();
    Timestamp => |value| value.0.into();
    Option<Timestamp> => |value| Self::Int(value.map(|at| at.0));
        Option<&Slug> => |value| value.map(Slug::as_str).into();
    &str => |value| Self::Text(Some(value.into()));
    String => |value| Self::Text(Some(value));
    Option<String> => |value| Self::Text(value);
    Option<&str> => |value| Self::Text(value.map(String::from));
    Vec<u8> => |value| Self::Bytes(Some(value));
    Option<Vec<u8>> => |value| Self::Bytes(value);
}

/// An array of [`Param`]s from values of mixed types.
macro_rules! params {
    ($($value:expr),* $(,)?) => { [$($crate::sql::Param::from($value)),*] };
}
pub(crate) use params;

/// A statement built from fixed text, with a `?` for each value. Only `'static` text can become SQL.
#[derive(Default)]
pub(crate) struct Sql {
    text: String,
    values: Vec<Param>,
}

pub(crate) fn sql(text: &'static str, values: impl IntoIterator<Item = Param>) -> Sql {
    Sql::default().then(text, values)
}

impl Sql {
    pub fn then(mut self, text: &'static str, values: impl IntoIterator<Item = Param>) -> Self {
        self.text.push_str(text);
        self.text.push(' ');
        self.values.extend(values);
        self
    }

    /// Adds a clause for each of its placeholders to take `value`, if there is one.
    pub fn when(self, text: &'static str, value: Option<impl Into<Param>>) -> Self {
        let Some(value) = value else { return self };
        self.then(text, std::iter::repeat_n(value.into(), text.matches('?').count()))
    }

    /// Adds `(?, ?, …)`.
    pub fn tuple(mut self, values: impl IntoIterator<Item = Param>) -> Self {
        self.text.push('(');
        for (index, value) in values.into_iter().enumerate() {
            self.text.push_str(if index == 0 { "?" } else { ",?" });
            self.values.push(value);
        }
        self.text.push(')');
        self
    }

    fn query(self) -> Result<sqlx::query::Query<'static, Any, AnyArguments>> {
        let mut arguments = AnyArguments::default();
        for value in self.values {
            match value {
                Param::Int(value) => arguments.add(value),
                Param::Text(value) => arguments.add(value),
                Param::Bytes(value) => arguments.add(value),
            }
            .map_err(sqlx::Error::Encode)?;
        }
        Ok(sqlx::query_with(AssertSqlSafe(self.text), arguments))
    }

    /// Returns how many rows changed.
    pub async fn run(self, connection: &mut AnyConnection) -> Result<u64> {
        Ok(self.query()?.execute(connection).await?.rows_affected())
    }

    pub async fn all<T>(
        self,
        connection: &mut AnyConnection,
        read: impl Fn(&Columns) -> Result<T>,
    ) -> Result<Vec<T>> {
        self.query()?.fetch_all(connection).await?.into_iter().map(|row| read(&Columns(row))).collect()
    }

    pub async fn first<T>(
        self,
        connection: &mut AnyConnection,
        read: impl Fn(&Columns) -> Result<T>,
    ) -> Result<Option<T>> {
        Ok(self.all(connection, read).await?.into_iter().next())
    }

    /// For statements that always give a row, such as aggregates.
    pub async fn one<T>(
        self,
        connection: &mut AnyConnection,
        read: impl Fn(&Columns) -> Result<T>,
    ) -> Result<T> {
        self.first(connection, read).await?.ok_or(sqlx::Error::RowNotFound.into())
    }
}

/// Splits work into pieces of a few fixed sizes, so that a few prepared statements serve any amount.
pub(crate) fn piece_sizes(mut count: usize) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let size = [256, 32, 4, 1].into_iter().find(|size| *size <= count)?;
        count -= size;
        Some(size)
    })
}

/// Runs `{head} (…), (…), … {tail}` over all the rows.
pub(crate) async fn insert_rows<const N: usize>(
    connection: &mut AnyConnection,
    head: &'static str,
    rows: Vec<[Param; N]>,
    tail: &'static str,
) -> Result<()> {
    let mut rows = rows.into_iter();
    for size in piece_sizes(rows.len()) {
        let mut statement = sql(head, []);
        for (index, row) in rows.by_ref().take(size).enumerate() {
            statement = statement.then(if index == 0 { "" } else { "," }, []).tuple(row);
        }
        statement.then(tail, []).run(connection).await?;
    }
    Ok(())
}

/// One row, read by column name.
pub(crate) struct Columns(AnyRow);

impl Columns {
    pub fn get<T: for<'r> sqlx::Decode<'r, Any> + sqlx::Type<Any>>(&self, name: &str) -> Result<T> {
        Ok(self.0.try_get(name)?)
    }

    /// A count or a sum. The sum of no rows is 0.
    pub fn count(&self, name: &str) -> Result<u64> {
        Ok(self.get::<Option<i64>>(name)?.and_then(|count| count.try_into().ok()).unwrap_or(0))
    }

    pub fn flag(&self, name: &str) -> Result<bool> {
        Ok(self.count(name)? > 0)
    }

    pub fn usd(&self, name: &str) -> Result<Usd> {
        self.count(name).map(Usd::from_nanos)
    }

    pub fn time(&self, name: &str) -> Result<Timestamp> {
        self.get(name).map(Timestamp)
    }

    pub fn optional_time(&self, name: &str) -> Result<Option<Timestamp>> {
        Ok(self.get::<Option<i64>>(name)?.map(Timestamp))
    }

    pub fn parsed<T: FromStr<Err: Display>>(&self, name: &str) -> Result<T> {
        self.get::<String>(name)?.parse().map_err(Error::corrupt)
    }

    pub fn optional<T: FromStr<Err: Display>>(&self, name: &str) -> Result<Option<T>> {
        self.get::<Option<String>>(name)?.map(|text| text.parse().map_err(Error::corrupt)).transpose()
    }

    pub fn json<T: serde::de::DeserializeOwned>(&self, name: &str) -> Result<T> {
        Ok(serde_json::from_str(self.get::<Option<String>>(name)?.as_deref().unwrap_or("null"))?)
    }
}
