//! Structs as rows. A field's name is its column's, so that names, order and types are written once.

use std::sync::Arc;

use surefetch::{Charge, Decimal, Name, PageKey};

use super::driver::{RawRow, Value};
use crate::crawl::Alias;
use crate::error::{Error, Result};
use crate::model::requests::Overrides;

/// A value that takes up one column or several.
pub(crate) trait Columns: Sized {
    /// Adds the names of its columns, for a field of this name.
    fn names(field: &str, names: &mut Vec<String>) {
        names.push(field.into());
    }

    fn read(row: &mut Cursor<'_>) -> Result<Self>;

    fn write<'a>(&'a self, values: &mut Vec<Value<'a>>);
}

/// Some or all of the columns of a table.
pub(crate) trait Table: Columns {
    const NAME: &str;
}

/// Reads a row's columns from left to right.
pub(crate) struct Cursor<'a> {
    row: &'a dyn RawRow,
    next: usize,
}

impl<'a> Cursor<'a> {
    pub(super) fn new(row: &'a dyn RawRow) -> Cursor<'a> {
        Cursor { row, next: 0 }
    }

    fn advance(&mut self) -> usize {
        self.next += 1;
        self.next - 1
    }

    pub fn int(&mut self) -> Result<Option<i64>> {
        self.row.int(self.advance())
    }

    pub fn text(&mut self) -> Result<Option<&'a str>> {
        self.row.text(self.advance())
    }

    fn blob(&mut self) -> Result<Option<&'a [u8]>> {
        self.row.blob(self.advance())
    }
}

/// A value that takes up one column, which may also be null.
pub(crate) trait Scalar: Sized {
    fn read(row: &mut Cursor<'_>) -> Result<Option<Self>>;

    fn value(scalar: Option<&Self>) -> Value<'_>;
}

impl<T: Scalar> Columns for T {
    fn read(row: &mut Cursor<'_>) -> Result<T> {
        <T as Scalar>::read(row)?
            .ok_or_else(|| Error::damaged(format!("a {} is missing", std::any::type_name::<T>())))
    }

    fn write<'a>(&'a self, values: &mut Vec<Value<'a>>) {
        values.push(T::value(Some(self)));
    }
}

impl<T: Scalar> Columns for Option<T> {
    fn read(row: &mut Cursor<'_>) -> Result<Option<T>> {
        <T as Scalar>::read(row)
    }

    fn write<'a>(&'a self, values: &mut Vec<Value<'a>>) {
        values.push(T::value(self.as_ref()));
    }
}

impl Scalar for i64 {
    fn read(row: &mut Cursor<'_>) -> Result<Option<i64>> {
        row.int()
    }

    fn value(int: Option<&i64>) -> Value<'_> {
        Value::Int(int.copied())
    }
}

impl Scalar for u64 {
    fn read(row: &mut Cursor<'_>) -> Result<Option<u64>> {
        row.int()?
            .map(u64::try_from)
            .transpose()
            .map_err(Error::damaged)
    }

    fn value(count: Option<&u64>) -> Value<'_> {
        Value::Int(count.map(|count| i64::try_from(*count).unwrap_or(i64::MAX)))
    }
}

impl Scalar for bool {
    fn read(row: &mut Cursor<'_>) -> Result<Option<bool>> {
        Ok(row.int()?.map(|int| int != 0))
    }

    fn value(flag: Option<&bool>) -> Value<'_> {
        Value::Int(flag.map(|flag| i64::from(*flag)))
    }
}

macro_rules! string_columns {
    ($($string:ty),*) => {$(
        impl Scalar for $string {
            fn read(row: &mut Cursor<'_>) -> Result<Option<Self>> {
                Ok(row.text()?.map(Self::from))
            }

            fn value(text: Option<&Self>) -> Value<'_> {
                Value::Text(text.map(|text| (&**text).into()))
            }
        }
    )*};
}
string_columns!(String, Arc<str>, Name);

impl Scalar for Decimal {
    fn read(row: &mut Cursor<'_>) -> Result<Option<Decimal>> {
        row.text()?
            .map(Decimal::from_str_exact)
            .transpose()
            .map_err(Error::damaged)
    }

    fn value(amount: Option<&Decimal>) -> Value<'_> {
        Value::Text(amount.map(|amount| amount.to_string().into()))
    }
}

impl Scalar for Vec<u8> {
    fn read(row: &mut Cursor<'_>) -> Result<Option<Vec<u8>>> {
        Ok(row.blob()?.map(<[u8]>::to_vec))
    }

    fn value(bytes: Option<&Vec<u8>>) -> Value<'_> {
        Value::Blob(bytes.map(Vec::as_slice))
    }
}

impl Scalar for [u8; 16] {
    fn read(row: &mut Cursor<'_>) -> Result<Option<[u8; 16]>> {
        row.blob()?
            .map(<[u8; 16]>::try_from)
            .transpose()
            .map_err(Error::damaged)
    }

    fn value(hash: Option<&[u8; 16]>) -> Value<'_> {
        Value::Blob(hash.map(|hash| &hash[..]))
    }
}

impl Scalar for PageKey {
    fn read(row: &mut Cursor<'_>) -> Result<Option<PageKey>> {
        Ok(<[u8; 16] as Scalar>::read(row)?.map(PageKey))
    }

    fn value(key: Option<&PageKey>) -> Value<'_> {
        Value::Blob(key.map(|key| &key.0[..]))
    }
}

impl Scalar for Alias {
    fn read(row: &mut Cursor<'_>) -> Result<Option<Alias>> {
        Ok(<[u8; 16] as Scalar>::read(row)?.map(Alias))
    }

    fn value(alias: Option<&Alias>) -> Value<'_> {
        Value::Blob(alias.map(|alias| &alias.0[..]))
    }
}

impl Scalar for Overrides {
    fn read(row: &mut Cursor<'_>) -> Result<Option<Overrides>> {
        Ok(row.text()?.map(serde_json::from_str).transpose()?)
    }

    fn value(own: Option<&Overrides>) -> Value<'_> {
        Value::Text(own.map(|own| own.to_json().into()))
    }
}

impl Columns for Charge {
    fn names(field: &str, names: &mut Vec<String>) {
        names.extend([format!("{field}_usd"), format!("{field}_credits")]);
    }

    fn read(row: &mut Cursor<'_>) -> Result<Charge> {
        Ok(Charge {
            usd: Columns::read(row)?,
            credits: Columns::read(row)?,
        })
    }

    fn write<'a>(&'a self, values: &mut Vec<Value<'a>>) {
        self.usd.write(values);
        self.credits.write(values);
    }
}

/// Some columns of a row, with that row's `id`.
#[derive(Clone, Debug)]
pub(crate) struct WithId<T> {
    pub id: i64,
    pub row: T,
}

impl<T: Columns> Columns for WithId<T> {
    fn names(field: &str, names: &mut Vec<String>) {
        names.push("id".into());
        T::names(field, names);
    }

    fn read(row: &mut Cursor<'_>) -> Result<WithId<T>> {
        Ok(WithId {
            id: Columns::read(row)?,
            row: T::read(row)?,
        })
    }

    fn write<'a>(&'a self, values: &mut Vec<Value<'a>>) {
        self.id.write(values);
        self.row.write(values);
    }
}

impl<T: Table> Table for WithId<T> {
    const NAME: &str = T::NAME;
}

/// Defines a struct whose fields are columns of a table, or with `impl` maps one that exists.
///
/// A field that is itself such a struct adds its own columns.
macro_rules! columns {
    ($(#[$meta:meta])* $vis:vis struct $name:ident in $table:literal { $($(#[$doc:meta])* $field:ident: $type:ty),* $(,)? }) => {
        $(#[$meta])*
        $vis struct $name { $($(#[$doc])* pub $field: $type),* }

        $crate::store::db::columns!(impl $name in $table { $($field: $type),* });
    };
    (impl $name:ident in $table:literal { $($field:ident: $type:ty),* $(,)? }) => {
        impl $crate::store::db::Table for $name {
            const NAME: &str = $table;
        }

        impl $crate::store::db::Columns for $name {
            fn names(_: &str, names: &mut Vec<String>) {
                $(<$type as $crate::store::db::Columns>::names(stringify!($field), names);)*
            }

            fn read(row: &mut $crate::store::db::Cursor<'_>) -> $crate::error::Result<Self> {
                Ok($name { $($field: $crate::store::db::Columns::read(row)?),* })
            }

            fn write<'a>(&'a self, values: &mut Vec<$crate::store::db::Value<'a>>) {
                $($crate::store::db::Columns::write(&self.$field, values);)*
            }
        }
    };
}
pub(crate) use columns;

/// Stores an enum as one of these words. They are part of the job format.
macro_rules! text_column {
    ($name:ident { $($variant:ident = $word:literal),* $(,)? }) => {
        impl $crate::store::db::Scalar for $name {
            fn read(row: &mut $crate::store::db::Cursor<'_>) -> $crate::error::Result<Option<Self>> {
                match row.text()? {
                    None => Ok(None),
                    $(Some($word) => Ok(Some($name::$variant)),)*
                    Some(other) => Err($crate::error::Error::damaged(format!("`{other}` is no {}", stringify!($name)))),
                }
            }

            fn value(scalar: Option<&Self>) -> $crate::store::db::Value<'_> {
                #[allow(unreachable_patterns, reason = "enums of other crates may grow")]
                let word = scalar.map(|scalar| match scalar {
                    $($name::$variant => $word,)*
                    other => unreachable!("{other:?} needs a word in the job format"),
                });
                $crate::store::db::Value::Text(word.map(Into::into))
            }
        }
    };
}
pub(crate) use text_column;
