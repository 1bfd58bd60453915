"""Sets moto up and judges what is in it, with AWS's own SDK: aws.py PORT REGION COMMAND ARGUMENT..."""

import json
import os
import sys
import urllib.request
from dataclasses import dataclass
from ipaddress import ip_address, ip_network
from pathlib import Path
from typing import Any

import boto3

Json = dict[str, Any]

PORT, REGION, COMMAND, *ARGUMENTS = sys.argv[1:]
URL = f"http://127.0.0.1:{PORT}"
ADMIN = json.loads(os.environ["ADMIN"])
SESSION = boto3.Session(ADMIN["AccessKeyId"], ADMIN["SecretAccessKey"], region_name=REGION)
ec2, elb, iam, sts = (SESSION.client(name, endpoint_url=URL) for name in ["ec2", "elb", "iam", "sts"])


def enforce(policy_file: str) -> Json:
    """Has moto check each signature and right from now on. Gives our keys, and a session under the policy."""
    policy = json.loads(Path(policy_file).read_text())
    for statement in policy["Statement"]:
        statement.pop("Condition", None)  # moto denies whatever has one.
    everything = {"Version": "2012-10-17", "Statement": [{"Effect": "Allow", "Action": "*", "Resource": "*"}]}
    iam.create_user(UserName="admin")
    iam.put_user_policy(UserName="admin", PolicyName="all", PolicyDocument=json.dumps(everything))
    role = iam.create_role(RoleName="manager", AssumeRolePolicyDocument="{}")["Role"]["Arn"]
    iam.put_role_policy(RoleName="manager", PolicyName="shipped", PolicyDocument=json.dumps(policy))
    admin = iam.create_access_key(UserName="admin")["AccessKey"]
    manager = sts.assume_role(RoleArn=role, RoleSessionName="manager")["Credentials"]
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    opener.open(urllib.request.Request(f"{URL}/moto-api/reset-auth", b"0", {"Content-Type": "text/plain"}))
    return {"admin": admin, "manager": manager}


@dataclass
class Host:
    """One end of a connection. On the internet it has no subnet."""

    subnet: Json | None
    groups: list[str]
    is_public: bool

    @staticmethod
    def of(subnet: str, groups: list[str], is_public: bool) -> "Host":
        return Host(ec2.describe_subnets(SubnetIds=[subnet])["Subnets"][0], groups, is_public)

    def is_on_internet(self) -> bool:
        if self.subnet is None:
            return True
        vpc, subnet = self.subnet["VpcId"], self.subnet["SubnetId"]
        tables = ec2.describe_route_tables(Filters=[{"Name": "vpc-id", "Values": [vpc]}])["RouteTables"]
        own = [it for it in tables if any(link.get("SubnetId") == subnet for link in it["Associations"])]
        main = [it for it in tables if any(link["Main"] for link in it["Associations"])]
        attached = [{"Name": "attachment.vpc-id", "Values": [vpc]}]
        gateways = [it["InternetGatewayId"] for it in ec2.describe_internet_gateways(Filters=attached)["InternetGateways"]]
        routes = [it for it in (own or main)[0]["Routes"] if it.get("DestinationCidrBlock") == "0.0.0.0/0"]
        return self.is_public and any(route.get("GatewayId") in gateways for route in routes)

    def allows(self, direction: str, peer: "Host", port: int) -> bool:
        if self.subnet is None:
            return True
        address = ip_network(peer.subnet["CidrBlock"])[4] if peer.subnet else ip_address("203.0.113.7")
        return any(
            (rule["IpProtocol"] == "-1" or rule["IpProtocol"] == "tcp" and rule["FromPort"] <= port <= rule["ToPort"])
            and (
                any(address in ip_network(it["CidrIp"]) for it in rule["IpRanges"])
                or any(it["GroupId"] in peer.groups for it in rule["UserIdGroupPairs"])
            )
            for group in ec2.describe_security_groups(GroupIds=self.groups)["SecurityGroups"]
            for rule in group[direction]
        )

    def reaches(self, peer: "Host", port: int) -> bool:
        if self.subnet and peer.subnet:
            has_route = self.subnet["VpcId"] == peer.subnet["VpcId"]
        else:
            has_route = self.is_on_internet() and peer.is_on_internet()
        return has_route and self.allows("IpPermissionsEgress", peer, port) and peer.allows("IpPermissions", self, port)


def instance(id: str) -> Json:
    return ec2.describe_instances(InstanceIds=[id])["Reservations"][0]["Instances"][0]


def paths(host: str, port: str, control_plane_id: str, worker_id: str) -> list[str]:
    """Follows the routes and the security groups, and names the connections that would be made."""

    def machine(id: str) -> Host:
        [interface] = instance(id)["NetworkInterfaces"]
        groups = [group["GroupId"] for group in interface["Groups"]]
        return Host.of(interface["SubnetId"], groups, "PublicIpAddress" in instance(id))

    internet, control_plane, worker = Host(None, [], True), machine(control_plane_id), machine(worker_id)
    [balancer] = [it for it in elb.describe_load_balancers()["LoadBalancerDescriptions"] if it["DNSName"] == host]
    [listener] = [it["Listener"] for it in balancer["ListenerDescriptions"]]
    is_public = balancer["Scheme"] == "internet-facing"
    fronts = [Host.of(subnet, balancer["SecurityGroups"], is_public) for subnet in balancer["Subnets"]]

    def reaches_endpoint(source: Host) -> bool:
        # A public balancer's name has only public addresses, so a machine goes out and comes in again.
        if is_public and source is not internet:
            return source.reaches(internet, int(port)) and reaches_endpoint(internet)
        return (
            listener["LoadBalancerPort"] == int(port)
            and {"InstanceId": control_plane_id} in balancer["Instances"]
            and any(front.subnet == control_plane.subnet for front in fronts)
            and all(source.reaches(it, int(port)) and it.reaches(control_plane, listener["InstancePort"]) for it in fronts)
        )

    hosts = {"internet": internet, "control plane": control_plane, "worker": worker}
    found = [f"{name} to endpoint" for name, source in hosts.items() if reaches_endpoint(source)]
    for source_name, source in hosts.items():
        for name, target in hosts.items():
            ports = [it for it in [22, 443, 6443, 10250] if source is not target and source.reaches(target, it)]
            found += [f"{source_name} to {name} {ports}"] if ports else []
    return found


def settings(instance_id: str) -> Json:
    """What keeps a machine's secrets, and a balancer's traffic, where they belong."""
    [balancer] = elb.describe_load_balancers()["LoadBalancerDescriptions"]
    attributes = elb.describe_load_balancer_attributes(LoadBalancerName=balancer["LoadBalancerName"])
    metadata, check = instance(instance_id)["MetadataOptions"], balancer["HealthCheck"]
    attached = [{"Name": "attachment.instance-id", "Values": [instance_id]}]
    return {
        "metadata": [metadata["HttpTokens"], metadata["HttpPutResponseHopLimit"]],
        "volumesAreMarked": [
            sorted(map(str, it.get("Tags", []))) == sorted(map(str, instance(instance_id)["Tags"]))
            for it in ec2.describe_volumes(Filters=attached)["Volumes"]
        ],
        "healthCheck": check["Target"],
        "secondsToHealthy": check["Interval"] * check["HealthyThreshold"],
        "crossZone": attributes["LoadBalancerAttributes"]["CrossZoneLoadBalancing"]["Enabled"],
    }


def everything() -> list[str]:
    """The id of each thing in the region, marked or not."""
    running = [{"Name": "instance-state-name", "Values": ["running"]}]
    lists = {
        "VpcId": ec2.describe_vpcs()["Vpcs"],
        "SubnetId": ec2.describe_subnets()["Subnets"],
        "InternetGatewayId": ec2.describe_internet_gateways()["InternetGateways"],
        "RouteTableId": ec2.describe_route_tables()["RouteTables"],
        "GroupId": ec2.describe_security_groups()["SecurityGroups"],
        "VolumeId": ec2.describe_volumes()["Volumes"],
        "InstanceId": [it["Instances"][0] for it in ec2.describe_instances(Filters=running)["Reservations"]],
        "LoadBalancerName": elb.describe_load_balancers()["LoadBalancerDescriptions"],
    }
    return sorted(item[key] for key, items in lists.items() for item in items)


def connect_default_vpc() -> None:
    """AWS gives a default VPC a gateway and a route to it, and moto does not."""
    vpc = ec2.describe_vpcs(Filters=[{"Name": "is-default", "Values": ["true"]}])["Vpcs"][0]["VpcId"]
    gateway = ec2.create_internet_gateway()["InternetGateway"]["InternetGatewayId"]
    ec2.attach_internet_gateway(InternetGatewayId=gateway, VpcId=vpc)
    [table] = ec2.describe_route_tables(Filters=[{"Name": "vpc-id", "Values": [vpc]}])["RouteTables"]
    ec2.create_route(RouteTableId=table["RouteTableId"], DestinationCidrBlock="0.0.0.0/0", GatewayId=gateway)


def make_as_first_release(namespace: str, token: str) -> str:
    """Makes the calls of version 0.1.0 for the cluster `c`, with the spare VPC that lag gave it. Gives its host."""
    mark = {"managed-by": "ec2-manager", "namespace": namespace, "name": "c", "cluster": "c", "token": token}
    tags = [{"Key": f"capi.ec2/{key}", "Value": value} for key, value in mark.items()]

    def marking(kind: str) -> Json:
        return {"TagSpecifications": [{"ResourceType": kind, "Tags": tags}]}

    vpc, _ = (ec2.create_vpc(CidrBlock="10.0.0.0/16", **marking("vpc"))["Vpc"]["VpcId"] for _ in range(2))
    subnets = [
        ec2.create_subnet(VpcId=vpc, AvailabilityZone=zone["ZoneName"], CidrBlock=f"10.0.{16 * index}.0/20", **marking("subnet"))
        for index, zone in enumerate(ec2.describe_availability_zones()["AvailabilityZones"])
    ]
    group = ec2.create_security_group(VpcId=vpc, GroupName="cluster", Description="-", **marking("security-group"))
    rule = {"IpProtocol": "-1", "IpRanges": [{"CidrIp": "10.0.0.0/16"}]}
    ec2.authorize_security_group_ingress(GroupId=group["GroupId"], IpPermissions=[rule])
    return elb.create_load_balancer(
        LoadBalancerName="capi-old",
        Scheme="internal",
        Listeners=[{"Protocol": "TCP", "LoadBalancerPort": 6443, "InstancePort": 6443}],
        Subnets=[it["Subnet"]["SubnetId"] for it in subnets],
        SecurityGroups=[group["GroupId"]],
        Tags=tags,
    )["DNSName"]


print(json.dumps(globals()[COMMAND](*ARGUMENTS), default=str))
