//! The records, ids, states and reasons that everything else speaks of, and the decisions that need
//! nothing more. There is no SQL, command line or HTTP here.

mod access;
mod audit;
mod batch;
mod campaign;
mod delivery;
mod device;
mod headcount;
mod ids;
pub mod job;
mod limits;
mod list;
mod mapping;
mod message;
mod rate;
mod reason;
mod refusal;
mod remedy;
mod rules;
mod stages;
mod status;
mod test_send;
mod time;

pub use fanfare_providers::Provider;
pub use fanfare_reader::Msisdn;

pub use self::{
    access::*, audit::*, batch::*, campaign::*, delivery::*, device::*, headcount::*, ids::*, limits::*,
    list::*, mapping::*, message::*, rate::*, reason::*, refusal::*, remedy::*, rules::*, stages::*,
    status::*, test_send::*, time::*,
};
