use capi_provider_tools::Project;
use cluster_api_provider_acme::api;

fn main() -> anyhow::Result<std::process::ExitCode> {
    capi_provider_tools::main(&Project {
        root: concat!(env!("CARGO_MANIFEST_DIR"), "/..").into(),
        names: api::NAMES,
        crds: api::crds(),
    })
}
