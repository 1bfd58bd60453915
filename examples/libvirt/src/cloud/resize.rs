//! Changes the CPUs and the memory of a domain that runs. It is never restarted: nothing would have drained its Node.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use capi_provider_contract::cloud::{Created, Error, ErrorKind, Instance, Operation, Result};

use super::calls::{Host, LIVE, STORED};
use crate::api::InfraMachineSpec;

/// How long a guest has to take memory, or to give it back.
const PATIENCE: Duration = Duration::from_secs(120);

fn now() -> Duration {
    SystemTime::now()
        .duration_since(UNIX_EPOCH)
        .unwrap_or_default()
}

pub async fn start(
    host: &mut Host,
    id: &str,
    spec: &InfraMachineSpec,
) -> Result<Created<Instance>> {
    let Some(seen) = host.look(id).await? else {
        return Ok(Created::Accepted);
    };
    let (cpus, memory) = (spec.cpus(), u64::from(spec.memory_mib()) * 1024);
    let (most_cpus, most_memory) = (seen.most_cpus(), seen.stored.memory);
    if cpus > most_cpus || memory > most_memory {
        let message = format!(
            "this domain can have at most {most_cpus} CPUs and {} MiB",
            most_memory / 1024
        );
        let mut error = Error::new(ErrorKind::Refused, message);
        error.advice = Some("Ask for less, or replace the machine");
        return Err(error);
    }
    if cpus != seen.cpus() {
        host.set_cpus(&seen.domain, cpus, LIVE | STORED).await?;
    }
    if memory != seen.stored.current_memory {
        host.set_memory(&seen.domain, memory).await?;
        // libvirt has no id for this work, so ours holds all that `progress` needs.
        let deadline = (now() + PATIENCE).as_secs();
        return Ok(Created::Operation(format!("{}/{deadline}", seen.domain.1)));
    }
    let changed = host.look_at(Some(seen.domain)).await?;
    Ok(changed.map_or(Created::Accepted, |it| Created::Resource(it.instance())))
}

/// The guest's balloon driver changes its memory, in its own time.
pub async fn progress(host: &mut Host, id: &str) -> Result<Operation> {
    let (uuid, deadline) = id.split_once('/').unwrap_or_default();
    let (Some(seen), Ok(deadline)) = (host.look(uuid).await?, deadline.parse()) else {
        return Ok(Operation::Unknown);
    };
    Ok(
        if !seen.is_on() || seen.live_memory_kib == seen.stored.current_memory {
            Operation::Succeeded
        } else if now().as_secs() < deadline {
            Operation::Pending
        } else {
            Operation::Failed("its guest has not followed the change of memory, and may lack the driver virtio_balloon".into())
        },
    )
}
