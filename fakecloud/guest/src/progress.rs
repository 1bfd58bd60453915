//! How far an instance is on its way to a Node.

#[derive(Debug, Default)]
pub struct Progress {
    pub stage: Stage,
    /// The Node's name, once the instance has joined.
    pub node: Option<String>,
    pub control_plane: bool,
    /// The `HOST:PORT` that its kubeadm was given.
    pub endpoint: Option<String>,
    /// Why there is no ready Node. It holds no secret.
    pub reason: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Stage {
    #[default]
    Booting,
    Held,
    Waiting,
    Failed,
    Plain,
    Ready,
    NotReady,
    /// A client has deleted its Node.
    Deleted,
}
