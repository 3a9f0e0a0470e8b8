//! The rows of a result, from how they came to a list of objects.

use std::collections::BTreeSet;

use fallible_iterator::FallibleIterator;
use lapps_doc::{Text, Value};
use postgres_protocol::Oid;
use postgres_protocol::message::backend::DataRowBody;

use super::decode;
use super::types::Type;
use crate::sql::error::{Error, INVALID_VALUE};
use crate::sql::limits::GROWTH_MAX;

#[derive(Default)]
pub struct Rows {
    pub columns: Vec<(Text, Oid)>,
    pub raw: Vec<DataRowBody>,
    pub bytes: usize,
}

impl Rows {
    pub fn decode(self, type_of: impl Fn(Oid) -> Type, bytes_max: usize) -> Result<Value, Error> {
        let mut names = BTreeSet::new();
        if let Some((name, _)) = self.columns.iter().find(|(name, _)| !names.insert(name)) {
            return Err(Error::duplicate_column(name));
        }
        let columns: Vec<_> = self.columns.iter().map(|(name, oid)| (name, type_of(*oid))).collect();
        let (mut rows, mut weight) = (Vec::with_capacity(self.raw.len()), 0);
        for row in self.raw {
            let members = columns.iter().zip(cells(&row)?).map(|(&(name, kind), cell)| {
                let value = cell.map_or(Ok(Value::Null), |text| decode::cell(text, kind));
                let unfit = |reason| Error::new(INVALID_VALUE, format!("the column {name:?}: {reason}"));
                Ok((name.clone(), value.map_err(unfit)?))
            });
            let row = Value::object(members.collect::<Result<_, Error>>()?)?;
            weight += row.weight();
            if weight / GROWTH_MAX > bytes_max {
                return Err(Error::too_large(bytes_max));
            }
            rows.push(row);
        }
        Ok(Value::array(rows)?)
    }
}

/// `None` is NULL.
pub fn cells(row: &DataRowBody) -> Result<Vec<Option<&[u8]>>, Error> {
    Ok(row.ranges().map(|range| Ok(range.and_then(|range| row.buffer().get(range)))).collect()?)
}
