//! Bootstrap data, as EC2's user data.

use std::io::Read;

use capi_provider_contract::cloud::BootstrapData;
use flate2::Compression;
use flate2::read::GzEncoder;
use secrecy::ExposeSecret;

const LIMIT: usize = 16 * 1024;

/// cloud-init unpacks gzip by itself, so a large cloud-config may still fit. Ignition does not.
pub fn encode(data: &BootstrapData) -> Result<Vec<u8>, String> {
    let plain = data.bytes.expose_secret();
    if plain.len() <= LIMIT {
        return Ok(plain.into());
    }
    let too_large = |size: String| format!("it has {size}, and EC2 takes at most {LIMIT}");
    if data.format != "cloud-config" {
        return Err(too_large(format!("{} bytes", plain.len())));
    }
    let mut packed = Vec::new();
    GzEncoder::new(plain, Compression::best())
        .read_to_end(&mut packed)
        .map_err(|error| format!("it cannot be compressed: {error}"))?;
    if packed.len() > LIMIT {
        return Err(too_large(format!("{} bytes with gzip", packed.len())));
    }
    Ok(packed)
}

#[cfg(test)]
mod tests {
    use flate2::read::GzDecoder;
    use sha2::{Digest, Sha256};

    use super::*;

    fn encoded(format: &str, bytes: &[u8]) -> Result<Vec<u8>, String> {
        encode(&BootstrapData {
            format: format.into(),
            bytes: bytes.to_vec().into(),
        })
    }

    #[test]
    fn only_a_cloud_config_may_be_larger_than_the_limit_and_only_if_it_packs() {
        let (full, over) = ([b'a'; LIMIT], [b'a'; LIMIT + 1]);
        assert_eq!(encoded("ignition", &full).unwrap(), full);
        assert_eq!(
            encoded("ignition", &over).unwrap_err(),
            "it has 16385 bytes, and EC2 takes at most 16384"
        );

        let packed = encoded("cloud-config", &over).unwrap();
        let mut unpacked = Vec::new();
        GzDecoder::new(&*packed).read_to_end(&mut unpacked).unwrap();
        assert_eq!(unpacked, over);

        let noise = (0..LIMIT).flat_map(|count| Sha256::digest(count.to_le_bytes()));
        let noise: Vec<u8> = noise.take(LIMIT + 1).collect();
        assert!(
            encoded("cloud-config", &noise)
                .unwrap_err()
                .contains("with gzip")
        );
    }
}
