//! The guest, driven as the cloud drives it, and seen through real clients.

mod addons;
mod api;
mod bad_clients;
mod boot;
mod etcd;
mod fixture;
mod kubectl;
mod manifests;
mod network;
mod properties;
mod refusals;
mod tools;
mod user_data;
