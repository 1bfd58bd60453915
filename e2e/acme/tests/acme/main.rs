//! The tests that know Acme: the shipped manager, under its shipped RBAC, on a real API server and the real cloud.

mod scene;

mod machine;
