//! Copying a whole SQLite database into PostgreSQL. Tables and columns come from the schema.

mod mark;
mod source;
mod target;
mod text_format;

pub use self::{
    mark::{Move, refuse_if_moved},
    source::{MoveSource, Table},
};
