//! The tests that know Acme: the shipped manager, under its shipped RBAC, on a real API server and the real cloud.

mod browser;
mod front;
mod scene;

mod api_faults;
mod bench;
mod blindness;
mod cloud_faults;
mod cluster;
mod conformance;
mod console;
mod crashes;
mod credentials;
mod deletion;
mod endpoint;
mod flags;
mod launcher;
mod limits;
mod machine;
mod manager;
mod moving;
mod networks;
mod ownership;
mod packaging;
mod pools;
mod real_capi;
mod runtime;
mod scaffold;
mod schema;
mod simulation;
mod tools;
mod upgrade;
