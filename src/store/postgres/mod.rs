//! Connections to PostgreSQL: which servers will do, and how no wait outlasts a server that has vanished.

mod open;
mod pool;
mod session;

pub(super) use self::{
    open::open,
    pool::{Pool, promptly},
    session::Session,
};
