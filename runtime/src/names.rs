/// The names by which one provider is known. Stored objects hold them, so they never change.
#[derive(Clone, Copy, Debug)]
pub struct Names {
    /// The provider's label in clusterctl, such as `infrastructure-example`.
    pub provider: &'static str,
    /// The manager's name: its field manager, its Lease, and the source of its Events.
    pub manager: &'static str,
    /// The manager's version, for its log and its User-Agent.
    pub version: &'static str,
    /// The namespace that the manager is installed in, unless the user chooses another.
    pub namespace: &'static str,
    /// Keeps an object until what depends on it is gone from the cloud.
    pub finalizer: &'static str,
    /// The annotation that holds the launch record.
    pub launch_annotation: &'static str,
    /// The label on the credentials Secrets that are in use. No other Secret is watched.
    pub credentials_label: &'static str,
}

impl Names {
    /// What the manager calls itself in requests.
    pub fn user_agent(&self) -> String {
        format!("{}/{}", self.manager, self.version)
    }
}

#[cfg(test)]
pub(crate) const TEST_NAMES: Names = Names {
    provider: "infrastructure-example",
    manager: "example-manager",
    version: "0",
    namespace: "example-system",
    finalizer: "example.com/cleanup",
    launch_annotation: "example.com/launch",
    credentials_label: "example.com/credentials",
};
