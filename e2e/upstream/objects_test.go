package upstream

import (
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	clusterctlcluster "sigs.k8s.io/cluster-api/cmd/clusterctl/client/cluster"
	"sigs.k8s.io/cluster-api/test/framework"
)

const (
	finalizer        = "acme.infrastructure.cluster.x-k8s.io/cleanup"
	launchAnnotation = "acme.infrastructure.cluster.x-k8s.io/launch"
)

type (
	ownerRules     = map[string]func(types.NamespacedName, []metav1.OwnerReference) error
	finalizerRules = map[string]func(types.NamespacedName) []string
)

// checkObjects is what upstream adds to its own quick start: owners and finalizers are right, come back when they are
// removed, and then nothing writes any more.
func (s *suite) checkObjects(hasTopology bool) func(framework.ClusterProxy, string, string) {
	return func(cluster framework.ClusterProxy, namespace, name string) {
		filter := clusterctlcluster.FilterClusterObjectsWithNameFilter(name)
		owners := []ownerRules{
			framework.CoreOwnerReferenceAssertion,
			framework.ExpOwnerReferenceAssertions,
			framework.KubeadmBootstrapOwnerReferenceAssertions,
			framework.KubeadmControlPlaneOwnerReferenceAssertions(hasTopology),
			ourOwners(hasTopology),
		}
		framework.ValidateOwnerReferencesResilience(s.ctx, cluster, namespace, name, filter, owners...)
		framework.ValidateOwnerReferencesOnUpdate(s.ctx, cluster, namespace, name, filter, owners...)

		core := framework.CoreFinalizersAssertionWithLegacyClusters
		if hasTopology {
			core = framework.CoreFinalizersAssertionWithClassyClusters
		}
		framework.ValidateFinalizersResilience(s.ctx, cluster, namespace, name, filter,
			core, framework.ExpFinalizersAssertion, framework.KubeadmControlPlaneFinalizersAssertion, ourFinalizers())

		framework.ValidateResourceVersionStable(s.ctx, framework.ValidateResourceVersionStableInput{
			ClusterProxy:             cluster,
			Namespace:                namespace,
			OwnerGraphFilterFunction: filter,
			WaitToBecomeStable:       s.config.GetIntervals("quick-start", "wait-resource-versions-become-stable"),
			WaitToRemainStable:       s.config.GetIntervals("quick-start", "wait-resource-versions-remain-stable"),
		})
	}
}

// ourOwners holds our kinds to the rules that upstream has for its own.
func ourOwners(hasTopology bool) ownerRules {
	theirs := framework.DevInfraOwnerReferenceAssertions(hasTopology)
	return ownerRules{
		"AcmeCluster":         theirs["DevCluster"],
		"AcmeClusterTemplate": theirs["DevClusterTemplate"],
		"AcmeMachine":         theirs["DevMachine"],
		"AcmeMachineTemplate": theirs["DevMachineTemplate"],

		"AcmeMachinePoolTemplate": theirs["DevMachinePoolTemplate"],

		"ConfigMap": framework.KubernetesReferenceAssertions["ConfigMap"],
		"Secret": func(secret types.NamespacedName, owners []metav1.OwnerReference) error {
			if isCredentials(secret) {
				return framework.HasExactOwners(owners)
			}
			return framework.KubernetesReferenceAssertions["Secret"](secret, owners)
		},
	}
}

func ourFinalizers() finalizerRules {
	ours := func(types.NamespacedName) []string { return []string{finalizer} }
	return finalizerRules{
		"AcmeCluster": ours,
		"AcmeMachine": ours,
		"Secret": func(secret types.NamespacedName) []string {
			if isCredentials(secret) {
				return ours(secret)
			}
			return nil
		},
	}
}

// The credentials Secret is the user's, so it has no owner. Our finalizer keeps it while a cluster needs it.
func isCredentials(secret types.NamespacedName) bool {
	return strings.HasSuffix(secret.Name, "-credentials")
}
