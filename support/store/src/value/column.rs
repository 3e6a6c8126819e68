//! How values are kept in text columns.

use std::fmt::{self, Display};
use std::str::FromStr;

use derive_more::Deref;
use serde::Serialize;
use serde::de::DeserializeOwned;

/// Lets a type that is `Display` and `FromStr` be a column.
macro_rules! text_column {
    ([$($generics:tt)*] $type:ty) => {
        impl<$($generics)*> From<$type> for sea_orm::Value {
            fn from(value: $type) -> Self {
                value.to_string().into()
            }
        }

        impl<$($generics)*> sea_orm::TryGetable for $type {
            fn try_get_by<I: sea_orm::ColIdx>(
                row: &sea_orm::QueryResult,
                column: I,
            ) -> Result<Self, sea_orm::TryGetError> {
                String::try_get_by(row, column)?.parse().map_err(|_| {
                    sea_orm::DbErr::Type(format!("column {column:?} holds an unreadable value"))
                        .into()
                })
            }
        }

        impl<$($generics)*> sea_orm::sea_query::ValueType for $type {
            fn try_from(value: sea_orm::Value) -> Result<Self, sea_orm::sea_query::ValueTypeErr> {
                let text = <String as sea_orm::sea_query::ValueType>::try_from(value)?;
                text.parse().map_err(|_| sea_orm::sea_query::ValueTypeErr)
            }

            fn type_name() -> String {
                std::any::type_name::<Self>().into()
            }

            fn array_type() -> sea_orm::sea_query::ArrayType {
                sea_orm::sea_query::ArrayType::String
            }

            fn column_type() -> sea_orm::ColumnType {
                sea_orm::ColumnType::Text
            }
        }

        impl<$($generics)*> sea_orm::sea_query::Nullable for $type {
            fn null() -> sea_orm::Value {
                sea_orm::Value::String(None)
            }
        }

        impl<$($generics)*> sea_orm::TryFromU64 for $type {
            fn try_from_u64(_: u64) -> Result<Self, sea_orm::DbErr> {
                Err(sea_orm::DbErr::ConvertFromU64("text"))
            }
        }
    };
    ($type:ty) => {
        $crate::value::column::text_column!([] $type);
    };
}
pub(crate) use text_column;

/// Another crate's type, kept as its text.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[derive(derive_more::Display, Deref, derive_more::FromStr)]
pub struct Text<T>(pub T);

text_column!([T: Display + FromStr] Text<T>);

/// A small collection that no query looks into, kept as JSON.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deref)]
pub struct Json<T>(pub T);

text_column!([T: Serialize + DeserializeOwned] Json<T>);

impl<T: Serialize> Display for Json<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&serde_json::to_string(&self.0).map_err(|_| fmt::Error)?)
    }
}

impl<T: DeserializeOwned> FromStr for Json<T> {
    type Err = serde_json::Error;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        serde_json::from_str(text).map(Self)
    }
}

/// Text that stays out of `Debug` output.
#[derive(Clone, PartialEq, Eq, sea_orm::DeriveValueType, derive_more::Debug, derive_more::From)]
#[debug("Secret(..)")]
pub struct Secret(String);

impl Secret {
    pub fn expose(&self) -> &str {
        &self.0
    }
}
