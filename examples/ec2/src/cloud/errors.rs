//! Sorts AWS's errors by what the caller should do.

use capi_provider_contract::cloud::{Error, ErrorKind};

use super::query::{Failure, Refusal};

fn kind(refusal: &Refusal) -> ErrorKind {
    let is_about = |words: &str| {
        let message = refusal.message.to_lowercase();
        message.replace(' ', "").contains(words)
    };
    match refusal.code.as_str() {
        // Only the message says which value is wrong. A zone is the Machine's to correct, and an
        // instance profile may be too new to show. `InvalidAMIID.NotFound` is not terminal either:
        // an image can be shared with the account later.
        "InvalidParameterValue" if is_about("instanceprofile") => ErrorKind::Refused,
        "InvalidParameterValue" | "Unsupported" if is_about("availabilityzone") => {
            ErrorKind::UnknownZone
        }
        "InvalidParameterValue" if is_about("instancetype") => ErrorKind::InvalidSpec,
        "InvalidAMIID.Malformed" | "InvalidInstanceType" => ErrorKind::InvalidSpec,
        "DuplicateLoadBalancerName"
        | "IdempotentParameterMismatch"
        | "InvalidGroup.Duplicate"
        | "InvalidPermission.Duplicate"
        | "InvalidSubnet.Conflict"
        | "Resource.AlreadyAssociated"
        | "RouteAlreadyExists" => ErrorKind::AlreadyExists,
        // EC2 says `RequestExpired` of a session token that has run out.
        "AccessDenied"
        | "AuthFailure"
        | "ExpiredToken"
        | "IncompleteSignature"
        | "InvalidClientTokenId"
        | "RequestExpired"
        | "SignatureDoesNotMatch"
        | "UnauthorizedOperation" => ErrorKind::Unauthorized,
        "DependencyThrottle" | "RequestLimitExceeded" | "Throttling" => ErrorKind::Throttled,
        "TooManyLoadBalancers" => ErrorKind::QuotaExceeded,
        code if code.ends_with("LimitExceeded") => ErrorKind::QuotaExceeded,
        code if code.starts_with("Insufficient") => ErrorKind::NoCapacity,
        _ if refusal.status.is_client_error() => ErrorKind::Refused,
        _ => ErrorKind::Unavailable,
    }
}

fn advice(code: &str, kind: ErrorKind) -> Option<&'static str> {
    Some(match code {
        "AccessDenied" | "UnauthorizedOperation" => "Give the keys the rights in iam-policy.json",
        "ExpiredToken" | "RequestExpired" => "Renew the session token, or set the manager's clock",
        "VPCIdNotSpecified" => "The region has no default VPC: make one, or give spec.vpc",
        "DependencyViolation" => "If this lasts, remove what others have put in the network",
        _ if kind == ErrorKind::Unauthorized => "Put valid access keys there",
        _ => return None,
    })
}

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
        let (kind, code) = (kind(&refusal), &refusal.code);
        let message = match kind {
            // AWS's own words hold a signature or a time, so they differ each time.
            ErrorKind::Unauthorized => format!("{code} for {}", refusal.action),
            _ => format!("{code}: {}", refusal.message),
        };
        let mut error = Self::new(kind, message);
        error.advice = advice(code, kind);
        error.request_id = refusal.request_id;
        error
    }
}

/// For a removal, which has worked if its object is gone.
pub fn unless_gone(reply: Result<(), Failure>) -> Result<(), Error> {
    let is_gone = |code: &str| code.ends_with("NotFound") || code == "Gateway.NotAttached";
    match reply {
        Err(failure) if !is_gone(failure.code()) => Err(failure.into()),
        _ => Ok(()),
    }
}

#[test]
fn each_error_is_sorted_by_what_can_mend_it() {
    use ErrorKind::*;
    const VALUE: &str = "InvalidParameterValue";
    #[rustfmt::skip]
    let cases = [
        (400, VALUE, "Invalid value 't9.tiny' for InstanceType.", InvalidSpec),
        (400, VALUE, "The architecture 'arm64' of the specified instance type does not match", InvalidSpec),
        (400, VALUE, "Value (instance-type-a) for parameter iamInstanceProfile.name is invalid", Refused),
        (400, VALUE, "Invalid availability zone: [eu-west-1z]", UnknownZone),
        (400, VALUE, "Network vpc-1 already has an internet gateway attached", Refused),
        (400, "Unsupported", "Your requested instance type is not supported in your requested Availability Zone", UnknownZone),
        (400, "InvalidAMIID.NotFound", "", Refused),
        (400, "RequestExpired", "", Unauthorized),
        (403, "AccessDenied", "", Unauthorized),
        (400, "RouteAlreadyExists", "", AlreadyExists),
        (503, "RequestLimitExceeded", "", Throttled),
        (400, "VcpuLimitExceeded", "", QuotaExceeded),
        (500, "InsufficientInstanceCapacity", "", NoCapacity),
        (400, "InsufficientFreeAddressesInSubnet", "", NoCapacity),
        (500, "InternalError", "", Unavailable),
    ];
    for (status, code, message, wanted) in cases {
        let refusal = Refusal {
            action: "RunInstances",
            status: status.try_into().unwrap(),
            code: code.into(),
            message: message.into(),
            request_id: None,
        };
        assert_eq!(kind(&refusal), wanted, "{code}: {message}");
    }
}
