//! The Secret that a bootstrap provider writes.

use capi_provider_runtime::reconcile::Report;
use capi_provider_runtime::store::Stored;
use k8s_openapi::api::core::v1::Secret;

use crate::cloud::{BootstrapData, Conventions};
use crate::reasons;

/// The data in the Secret of this name, or why the cloud cannot be given any.
pub fn read<C: Conventions>(
    name: &str,
    secret: Option<&Stored<Secret>>,
) -> Result<BootstrapData, Report> {
    let Some(secret) = secret else {
        let message = format!("The Secret {name} does not exist. Check the bootstrap provider.");
        return Err(reasons::BOOTSTRAP_DATA_UNAVAILABLE.because(message));
    };
    let entry = |key: &str| secret.data.as_ref()?.get(key);
    let Some(value) = entry("value") else {
        let message = format!("The Secret {name} has no key `value`. Add it.");
        return Err(reasons::BOOTSTRAP_DATA_UNAVAILABLE.because(message));
    };
    let format = match entry("format") {
        Some(format) => String::from_utf8_lossy(&format.0).trim().to_owned(),
        None => "cloud-config".into(),
    };
    let data = BootstrapData {
        format,
        bytes: value.0.clone().into(),
    };
    C::check_bootstrap_data(&data).map_err(|cause| {
        let message = format!("Change the bootstrap data in the Secret {name}: {cause}.");
        reasons::BOOTSTRAP_DATA_REFUSED.because(message)
    })?;
    Ok(data)
}
