//! Typed statements over either driver.

use std::ops::{Deref, DerefMut};

use super::columns::{Columns, Cursor, Table};
use super::driver::{Driver, Value};
use crate::error::{Error, Result};

pub(crate) struct Db(pub Box<dyn Driver>);

impl Deref for Db {
    type Target = dyn Driver;

    fn deref(&self) -> &Self::Target {
        &*self.0
    }
}

impl DerefMut for Db {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut *self.0
    }
}

fn column_names<T: Columns>() -> Vec<String> {
    let mut names = Vec::new();
    T::names("", &mut names);
    names
}

fn select_from<T: Table>() -> String {
    format!("SELECT {} FROM {}", column_names::<T>().join(", "), T::NAME)
}

impl Db {
    pub fn execute(&mut self, sql: &str, params: &[Value<'_>]) -> Result<()> {
        self.query(sql, params, &mut |_| Ok(()))
    }

    /// The rows of any statement whose columns are those of `T`.
    pub fn all<T: Columns>(&mut self, sql: &str, params: &[Value<'_>]) -> Result<Vec<T>> {
        let mut all = Vec::new();
        self.query(sql, params, &mut |row| {
            all.push(T::read(&mut Cursor::new(row))?);
            Ok(())
        })?;
        Ok(all)
    }

    /// The one row of a statement.
    pub fn one<T: Columns>(&mut self, sql: &str, params: &[Value<'_>]) -> Result<T> {
        self.all(sql, params)?
            .pop()
            .ok_or_else(|| Error::damaged("a row is missing"))
    }

    /// Whether `table_and_filter`, as it follows `FROM`, has any row.
    pub fn exists(&mut self, table_and_filter: &str, params: &[Value<'_>]) -> Result<bool> {
        let found: Vec<i64> =
            self.all(&format!("SELECT 1 FROM {table_and_filter} LIMIT 1"), params)?;
        Ok(!found.is_empty())
    }

    /// Streams the rows of a table. `rest` follows its name, as `WHERE` does.
    pub fn scan<T: Table>(
        &mut self,
        rest: &str,
        params: &[Value<'_>],
        mut visit: impl FnMut(T) -> Result<()>,
    ) -> Result<()> {
        let sql = format!("{} {rest}", select_from::<T>());
        self.query(&sql, params, &mut |row| {
            visit(T::read(&mut Cursor::new(row))?)
        })
    }

    /// The same as [`Db::scan`], as a list.
    pub fn select<T: Table>(&mut self, rest: &str, params: &[Value<'_>]) -> Result<Vec<T>> {
        self.all(&format!("{} {rest}", select_from::<T>()), params)
    }

    /// The rows in which `column` has one of these values, in no order. The values must differ.
    pub fn look_up<T: Table>(&mut self, column: &str, values: &[impl Columns]) -> Result<Vec<T>> {
        self.look_up_where(column, values, "")
    }

    /// The same as [`Db::look_up`], with more conditions, each after an `AND`.
    pub fn look_up_where<T: Table>(
        &mut self,
        column: &str,
        values: &[impl Columns],
        conditions: &str,
    ) -> Result<Vec<T>> {
        let sql = format!(
            "{} WHERE {column} {} {conditions}",
            select_from::<T>(),
            self.dialect().is_any
        );
        self.for_each_row(&sql, values)
    }

    /// `on_conflict` is the clause of that name, or empty.
    pub fn insert<'a, T: Table + 'a>(
        &mut self,
        rows: impl IntoIterator<Item = &'a T>,
        on_conflict: &str,
    ) -> Result<()> {
        let insert = (self.dialect().insert)(T::NAME, &column_names::<T>());
        self.change(&format!("{insert} {on_conflict}"), rows)
    }

    /// Sets each row's other columns, where its first matches.
    pub fn update<'a, T: Table + 'a>(
        &mut self,
        rows: impl IntoIterator<Item = &'a T>,
    ) -> Result<()> {
        self.change(
            &(self.dialect().update)(T::NAME, &column_names::<T>()),
            rows,
        )
    }

    pub fn delete<'a, T: Table + 'a>(
        &mut self,
        rows: impl IntoIterator<Item = &'a T>,
    ) -> Result<()> {
        self.change(
            &(self.dialect().delete)(T::NAME, &column_names::<T>()),
            rows,
        )
    }

    fn change<'a, T: Columns + 'a>(
        &mut self,
        sql: &str,
        rows: impl IntoIterator<Item = &'a T>,
    ) -> Result<()> {
        let _: Vec<i64> = self.for_each_row(sql, rows)?;
        Ok(())
    }

    /// Runs a statement from the dialect with each of `rows` as its parameters, and gathers what it returns.
    pub fn for_each_row<'a, P: Columns + 'a, T: Columns>(
        &mut self,
        sql: &str,
        rows: impl IntoIterator<Item = &'a P>,
    ) -> Result<Vec<T>> {
        let mut params = Vec::new();
        let mut count = 0;
        for row in rows {
            row.write(&mut params);
            count += 1;
        }
        let mut returned = Vec::new();
        if let Some(width) = params.len().checked_div(count) {
            self.batch(sql, &params, width, &mut |row| {
                returned.push(T::read(&mut Cursor::new(row))?);
                Ok(())
            })?;
        }
        Ok(returned)
    }
}
