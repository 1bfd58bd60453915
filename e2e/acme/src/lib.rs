//! The project's own tools, and the tests that know Acme.
