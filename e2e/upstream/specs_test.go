package upstream

import (
	"maps"
	"slices"

	"github.com/onsi/ginkgo/v2"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/test/e2e"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

type spec struct {
	name     string
	register func(*suite)
}

// The slowest come first, so that a run of several at once ends early.
var specs = []spec{
	{"KCPRemediation", kcpRemediation},
	{"ClusterUpgradeConformance", clusterUpgrade},
	{"ClusterClassRollout", clusterClassRollout},
	{"QuickStart", func(s *suite) { quickStart(s, "") }},
	{"QuickStartTopology", func(s *suite) { quickStart(s, "topology") }},
	{"Scale", scale},
	{"KCPInfraAdoption", kcpInfraAdoption},
	{"KCPAndMachineDeploymentRollout", kcpAndMachineDeploymentRollout},
	{"ClusterClassChanges", clusterClassChanges},
	{"ClusterDeletion", clusterDeletion},
	{"MachineDeploymentRemediation", machineDeploymentRemediation},
	{"MachineDeploymentScale", machineDeploymentScale},
	{"MachinePool", machinePool},
	{"KCPAdoption", kcpAdoption},
	{"NodeDrainTimeout", nodeDrainTimeout},
	{"Autoscaler", autoscaler},
}

// What `cargo dev upstream` must know of a spec. With "pods", the fake cloud gives its clusters real Kubernetes.
// With "on-request", it runs only when it is named, since it needs a program of its own.
var marks = map[string]string{
	"NodeDrainTimeout": "pods",
	"Autoscaler":       "pods on-request",
}

func quickStart(s *suite, flavour string) {
	e2e.QuickStartSpec(s.ctx, func() e2e.QuickStartSpecInput {
		return e2e.QuickStartSpecInput{
			E2EConfig:               s.config,
			ClusterctlConfigPath:    *clusterctlConfig,
			BootstrapClusterProxy:   s.cluster,
			ArtifactFolder:          *artifacts,
			InfrastructureProvider:  provider,
			Flavor:                  &flavour,
			PostMachinesProvisioned: s.checkObjects(flavour == "topology"),
		}
	})
}

func machineDeploymentScale(s *suite) {
	e2e.MachineDeploymentScaleSpec(s.ctx, func() e2e.MachineDeploymentScaleSpecInput {
		return e2e.MachineDeploymentScaleSpecInput{
			E2EConfig:              s.config,
			ClusterctlConfigPath:   *clusterctlConfig,
			BootstrapClusterProxy:  s.cluster,
			ArtifactFolder:         *artifacts,
			InfrastructureProvider: provider,
		}
	})
}

func machineDeploymentRemediation(s *suite) {
	e2e.MachineDeploymentRemediationSpec(s.ctx, func() e2e.MachineDeploymentRemediationSpecInput {
		return e2e.MachineDeploymentRemediationSpecInput{
			E2EConfig:              s.config,
			ClusterctlConfigPath:   *clusterctlConfig,
			BootstrapClusterProxy:  s.cluster,
			ArtifactFolder:         *artifacts,
			InfrastructureProvider: provider,
			Flavor:                 new("md-remediation"),
		}
	})
}

func kcpAndMachineDeploymentRollout(s *suite) {
	e2e.KCPAndMachineDeploymentRolloutSpec(s.ctx, func() e2e.KCPAndMachineDeploymentRolloutSpecInput {
		return e2e.KCPAndMachineDeploymentRolloutSpecInput{
			E2EConfig:              s.config,
			ClusterctlConfigPath:   *clusterctlConfig,
			BootstrapClusterProxy:  s.cluster,
			ArtifactFolder:         *artifacts,
			InfrastructureProvider: provider,
			Flavor:                 "taints",
		}
	})
}

func kcpRemediation(s *suite) {
	e2e.KCPRemediationSpec(s.ctx, func() e2e.KCPRemediationSpecInput {
		return e2e.KCPRemediationSpecInput{
			E2EConfig:              s.config,
			ClusterctlConfigPath:   *clusterctlConfig,
			BootstrapClusterProxy:  s.cluster,
			ArtifactFolder:         *artifacts,
			InfrastructureProvider: provider,
			Flavor:                 new("kcp-remediation"),
			PostNamespaceCreated:   s.holdBoots,
		}
	})
}

func kcpAdoption(s *suite) {
	e2e.KCPAdoptionSpec(s.ctx, func() e2e.KCPAdoptionSpecInput {
		return e2e.KCPAdoptionSpecInput{
			E2EConfig:              s.config,
			ClusterctlConfigPath:   *clusterctlConfig,
			BootstrapClusterProxy:  s.cluster,
			ArtifactFolder:         *artifacts,
			InfrastructureProvider: provider,
			Flavor:                 new("kcp-adoption"),
		}
	})
}

func kcpInfraAdoption(s *suite) {
	e2e.KCPInfraAdoptionSpec(s.ctx, func() e2e.KCPInfraAdoptionSpecInput {
		return e2e.KCPInfraAdoptionSpecInput{
			E2EConfig:              s.config,
			ClusterctlConfigPath:   *clusterctlConfig,
			BootstrapClusterProxy:  s.cluster,
			ArtifactFolder:         *artifacts,
			InfrastructureProvider: provider,
			Flavor:                 new("topology"),
		}
	})
}

func clusterUpgrade(s *suite) {
	e2e.ClusterUpgradeConformanceSpec(s.ctx, func() e2e.ClusterUpgradeConformanceSpecInput {
		return e2e.ClusterUpgradeConformanceSpecInput{
			E2EConfig:                s.config,
			ClusterctlConfigPath:     *clusterctlConfig,
			BootstrapClusterProxy:    s.cluster,
			ArtifactFolder:           *artifacts,
			InfrastructureProvider:   provider,
			Flavor:                   new("topology"),
			ControlPlaneMachineCount: new(int64(3)),
			WorkerMachineCount:       new(int64(1)),
			// EDIT: on a real cloud, run kubetest too. The fake cloud runs no workload.
			SkipConformanceTests: true,
		}
	})
}

func scale(s *suite) {
	e2e.ScaleSpec(s.ctx, func() e2e.ScaleSpecInput {
		// The spec fills in each cluster's name only in the Cluster, so all of them share one Secret.
		ginkgo.GinkgoT().Setenv("ACME_CREDENTIALS_SECRET", "credentials")
		return e2e.ScaleSpecInput{
			E2EConfig:                       s.config,
			ClusterctlConfigPath:            *clusterctlConfig,
			BootstrapClusterProxy:           s.cluster,
			ArtifactFolder:                  *artifacts,
			InfrastructureProvider:          provider,
			Flavor:                          new("topology"),
			ClusterCount:                    new(int64(3)),
			Concurrency:                     new(int64(3)),
			WorkerPerMachineDeploymentCount: new(int64(1)),
			FailFast:                        true,
		}
	})
}

func clusterClassChanges(s *suite) {
	e2e.ClusterClassChangesSpec(s.ctx, func() e2e.ClusterClassChangesSpecInput {
		return e2e.ClusterClassChangesSpecInput{
			E2EConfig:                s.config,
			ClusterctlConfigPath:     *clusterctlConfig,
			BootstrapClusterProxy:    s.cluster,
			ArtifactFolder:           *artifacts,
			InfrastructureProvider:   provider,
			Flavor:                   "topology",
			ModifyControlPlaneFields: map[string]any{"spec.kubeadmConfigSpec.verbosity": int64(4)},
			ModifyMachineDeploymentBootstrapConfigTemplateFields: map[string]any{"spec.template.spec.verbosity": int64(4)},
			// EDIT: a field of your machine that no patch of the class sets.
			ModifyMachineDeploymentInfrastructureMachineTemplateFields: map[string]any{"spec.template.spec.diskGiB": int64(50)},
		}
	})
}

func clusterClassRollout(s *suite) {
	e2e.ClusterClassRolloutSpec(s.ctx, func() e2e.ClusterClassRolloutSpecInput {
		return e2e.ClusterClassRolloutSpecInput{
			E2EConfig:              s.config,
			ClusterctlConfigPath:   *clusterctlConfig,
			BootstrapClusterProxy:  s.cluster,
			ArtifactFolder:         *artifacts,
			InfrastructureProvider: provider,
			Flavor:                 "topology-taints",
			// The spec allows a machine only the annotations that Cluster API gave it.
			FilterMetadataBeforeValidation: func(object client.Object) clusterv1.ObjectMeta {
				annotations := maps.Clone(object.GetAnnotations())
				delete(annotations, launchAnnotation)
				return clusterv1.ObjectMeta{Labels: object.GetLabels(), Annotations: annotations}
			},
		}
	})
}

func clusterDeletion(s *suite) {
	e2e.ClusterDeletionSpec(s.ctx, func() e2e.ClusterDeletionSpecInput {
		return e2e.ClusterDeletionSpecInput{
			E2EConfig:              s.config,
			ClusterctlConfigPath:   *clusterctlConfig,
			BootstrapClusterProxy:  s.cluster,
			ArtifactFolder:         *artifacts,
			InfrastructureProvider: provider,
			Flavor:                 new("topology"),
			ClusterDeletionPhases: []e2e.ClusterDeletionPhase{
				{ObjectFilter: withTheirMachines("MachineDeployment", "MachineSet"), BlockingObjectFilter: ofKind("Machine")},
				{ObjectFilter: withTheirMachines("KubeadmControlPlane"), BlockingObjectFilter: ofKind("Machine")},
				{ObjectFilter: ofKind("AcmeCluster"), BlockingObjectFilter: ofKind("AcmeCluster")},
			},
		}
	})
}

type objectFilter = func(corev1.ObjectReference, []metav1.OwnerReference) bool

func ofKind(kind string) objectFilter {
	return func(object corev1.ObjectReference, _ []metav1.OwnerReference) bool { return object.Kind == kind }
}

// withTheirMachines chooses the objects of these kinds, and the Machines that they own.
func withTheirMachines(kinds ...string) objectFilter {
	return func(object corev1.ObjectReference, owners []metav1.OwnerReference) bool {
		if object.Kind != "Machine" {
			return slices.Contains(kinds, object.Kind)
		}
		return slices.ContainsFunc(owners, func(owner metav1.OwnerReference) bool { return slices.Contains(kinds, owner.Kind) })
	}
}
