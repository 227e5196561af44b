//! How the types with their own serialisation appear in the OpenAPI document.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};

use crate::{
    input::{Count, Slug},
    limits::Limit,
    money::Usd,
    period::{Anchor, Timestamp, Zone},
    user::UserId,
};

macro_rules! schemas {
    ($($name:ident => $schema:tt,)+) => {
        $(impl JsonSchema for $name {
            fn schema_name() -> Cow<'static, str> {
                stringify!($name).into()
            }

            fn json_schema(_: &mut SchemaGenerator) -> Schema {
                json_schema!($schema)
            }
        })+
    };
}

schemas! {
    Usd => {"type": ["string", "number"], "description": "US dollars. Always answered as a decimal string."},
    Count => {"type": ["integer", "string"], "minimum": 0, "description": "Always answered as an integer."},
    Slug => {"type": "string", "maxLength": 64},
    UserId => {"type": "string", "minLength": 1, "maxLength": 256},
    Timestamp => {"type": "string", "format": "date-time"},
    Zone => {"type": "string", "description": "An IANA time zone."},
    Anchor => {"type": "string", "description": "A date, or an RFC 3339 time."},
}

impl<T: JsonSchema> JsonSchema for Limit<T> {
    fn schema_name() -> Cow<'static, str> {
        format!("{}Limit", T::schema_name()).into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        json_schema!({"anyOf": [generator.subschema_for::<T>(), {"const": "unlimited"}]})
    }
}
