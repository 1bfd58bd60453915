//! Sorts AWS's errors by what the caller should do.

use capi_provider_runtime::account::{Error, ErrorKind};

use super::query::{Done, Failure};

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        let refusal = match failure {
            Failure::Refused(refusal) => refusal,
            Failure::Unclear(cause) => {
                let mut error = Self::new(ErrorKind::Unavailable, format!("{cause:#}"));
                error.advice = Some("If this lasts, check spec.region and --cloud-endpoint");
                return error;
            }
        };
        let kind = match refusal.code.as_str() {
            // `InvalidAMIID.NotFound` is not here: an image can be shared with the account later.
            "InvalidAMIID.Malformed" | "InvalidInstanceType" => ErrorKind::InvalidSpec,
            "IdempotentParameterMismatch"
            | "DuplicateLoadBalancerName"
            | "InvalidGroup.Duplicate"
            | "InvalidPermission.Duplicate"
            | "InvalidSubnet.Conflict" => ErrorKind::AlreadyExists,
            "AuthFailure"
            | "ExpiredToken"
            | "InvalidClientTokenId"
            | "SignatureDoesNotMatch"
            | "UnauthorizedOperation" => ErrorKind::Unauthorized,
            "RequestLimitExceeded" | "Throttling" => ErrorKind::Throttled,
            "InsufficientInstanceCapacity" => ErrorKind::NoCapacity,
            "TooManyLoadBalancers" => ErrorKind::QuotaExceeded,
            code if code.ends_with("LimitExceeded") => ErrorKind::QuotaExceeded,
            _ if refusal.status.is_client_error() => ErrorKind::Refused,
            _ => ErrorKind::Unavailable,
        };
        let mut error = Self::new(kind, format!("{}: {}", refusal.code, refusal.message));
        error.request_id = refusal.request_id;
        if kind == ErrorKind::Unauthorized {
            // AWS's own words hold a signature, so they differ each time.
            error.message = refusal.code;
            error.advice = Some("Put valid access keys there, with the rights to EC2 and ELB");
        }
        error
    }
}

/// For a removal, which has worked if its object is gone.
pub fn unless_gone(reply: Result<Done, Failure>) -> Result<(), Error> {
    match reply {
        Err(failure) if !failure.code().ends_with("NotFound") => Err(failure.into()),
        _ => Ok(()),
    }
}
