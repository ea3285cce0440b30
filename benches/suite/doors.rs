//! The three ways in which users ask for something, each timed until its answer is complete.

use std::time::{Duration, Instant};

use fanfare::{
    jobs::JobState,
    model::{Role, Scope},
};
use reqwest::header::CONTENT_TYPE;

use crate::{
    harness::{
        rig::Rig,
        web::{Client, Server},
    },
    measure::{Timed, timed, wait_for},
};

#[derive(Clone, Copy, PartialEq)]
pub enum Door {
    Command,
    Api,
    Page,
}

pub const DOORS: [Door; 3] = [Door::Command, Door::Api, Door::Page];

pub struct Doors<'a> {
    rig: &'a Rig,
    program: Client<'a>,
    person: Client<'a>,
}

impl<'a> Doors<'a> {
    pub async fn new(rig: &'a Rig, server: &'a Server) -> Self {
        Self { rig, program: server.key(Scope::Admin).await, person: server.user("admin", Role::Admin).await }
    }

    /// `what` is a command's arguments, or else a method, a path and perhaps a body.
    pub async fn ask(&self, door: Door, what: &str) -> Timed {
        let (client, root, kind) = match door {
            Door::Command => return timed(self.rig.command(what)).await,
            Door::Api => (&self.program, "/api/v1", "application/json"),
            Door::Page => (&self.person, "", "application/x-www-form-urlencoded"),
        };
        let mut words = what.splitn(3, ' ');
        let began = Instant::now();
        let method = words.next().unwrap().parse().unwrap();
        let path = words.next().unwrap();
        let mut request = client.request(method, &format!("{root}{path}"));
        if let Some(body) = words.next() {
            request = request.header(CONTENT_TYPE, kind).body(body.to_owned());
        }
        let mut response = request.send().await.unwrap().error_for_status().unwrap();
        while response.chunk().await.unwrap().is_some() {}
        began.elapsed().into()
    }

    /// Uploads a file, asks for its import with the upload's id in place of `ID`, and waits for the job.
    pub async fn import(&self, door: Door, file: &str, what: &str) -> Timed {
        let client = if door == Door::Api { &self.program } else { &self.person };
        let began = Instant::now();
        let upload = client.upload(tokio::fs::File::open(self.rig.path(file)).await.unwrap()).await;
        self.ask(door, &what.replace("ID", &upload.to_string())).await;
        let job = wait_for(Duration::from_millis(10), async || {
            let newest = self.rig.fanfare.jobs().list(None, None, 1).await.unwrap().pop();
            newest.filter(|job| job.ended_at.is_some())
        });
        assert_eq!(job.await.state, JobState::Done);
        began.elapsed().into()
    }
}
