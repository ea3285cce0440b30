//! The benchmarks: `cargo bench -- NAME…`, or all of them with no name. They drive the release binary
//! against the sandbox, on loopback, and print their figures.

#[allow(dead_code, unused_imports, unused_macros, reason = "the tests use the rest")]
#[path = "../../tests/suite/harness/mod.rs"]
mod harness;

mod doors;
mod faults;
mod field;
mod history;
mod import;
mod jobs;
mod measure;
mod messages;
mod pages;
mod registrations;
mod sending;
mod wide;
mod workers;

use futures::{FutureExt, future::LocalBoxFuture};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

// One thread, so that the sandbox never takes more than a core.
#[tokio::main(flavor = "current_thread")]
async fn main() {
    let benchmarks: Vec<(&str, LocalBoxFuture<()>)> = vec![
        ("defaults", sending::at_the_defaults(800_000, 50).boxed_local()),
        ("defaults-large", sending::at_the_defaults(8_000_000, 50).boxed_local()),
        ("slow-provider", sending::at_the_defaults(1_200_000, 300).boxed_local()),
        ("idle", sending::idle().boxed_local()),
        ("flat-out", sending::flat_out().boxed_local()),
        ("history", history::run().boxed_local()),
        ("shapes", sending::shapes().boxed_local()),
        ("field", field::run().boxed_local()),
        ("messages", messages::run().boxed_local()),
        ("registrations", registrations::run().boxed_local()),
        ("import", import::usual().boxed_local()),
        ("import-while-sending", import::while_sending().boxed_local()),
        ("pages", pages::run().boxed_local()),
        ("wide", wide::run(&[100, 800_000]).boxed_local()),
        ("wide-large", wide::run(&[8_000_000]).boxed_local()),
        ("jobs", jobs::run().boxed_local()),
        ("faults", faults::run().boxed_local()),
        ("workers", workers::run().boxed_local()),
    ];
    let wanted: Vec<_> = std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    let names: Vec<_> = benchmarks.iter().map(|(name, _)| name.to_string()).collect();
    assert!(wanted.iter().all(|name| names.contains(name)), "the benchmarks are {names:?}");
    for (name, benchmark) in benchmarks {
        if wanted.is_empty() || wanted.iter().any(|wanted| wanted == name) {
            println!("\n## {name}");
            benchmark.await;
        }
    }
}
