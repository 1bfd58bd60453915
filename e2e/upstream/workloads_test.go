package upstream

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"time"

	"github.com/onsi/ginkgo/v2"
	"github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/test/e2e"
	"sigs.k8s.io/cluster-api/test/framework"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

func nodeDrainTimeout(s *suite) {
	e2e.NodeDrainTimeoutSpec(s.ctx, func() e2e.NodeDrainTimeoutSpecInput {
		return e2e.NodeDrainTimeoutSpecInput{
			E2EConfig:              s.config,
			ClusterctlConfigPath:   *clusterctlConfig,
			BootstrapClusterProxy:  s.cluster,
			ArtifactFolder:         *artifacts,
			InfrastructureProvider: provider,
			Flavor:                 new("topology"),
		}
	})
}

func autoscaler(s *suite) {
	e2e.AutoscalerSpec(s.ctx, func() e2e.AutoscalerSpecInput {
		return e2e.AutoscalerSpecInput{
			E2EConfig:                         s.config,
			ClusterctlConfigPath:              *clusterctlConfig,
			BootstrapClusterProxy:             s.cluster,
			ArtifactFolder:                    *artifacts,
			InfrastructureProvider:            provider,
			InfrastructureMachineTemplateKind: "acmemachinetemplates",
			ScaleToAndFromZero:                true,
			PostNamespaceCreated:              s.runAutoscaler,
		}
	})
}

// runAutoscaler runs the Cluster Autoscaler as a process, since the fake cloud runs no container.
//
// EDIT: on a real cloud, give autoscaler.yaml the autoscaler's image and its rights, and delete this.
func (s *suite) runAutoscaler(cluster framework.ClusterProxy, namespace string) {
	program, err := exec.LookPath("cluster-autoscaler")
	gomega.Expect(err).NotTo(gomega.HaveOccurred(), "this spec needs cluster-autoscaler on PATH")
	gomega.Expect(publishClusterInfo(s.ctx, cluster)).To(gomega.Succeed())
	log, err := os.Create(filepath.Join(*artifacts, "cluster-autoscaler.log"))
	gomega.Expect(err).NotTo(gomega.HaveOccurred())
	workload := filepath.Join(*artifacts, "workload.kubeconfig")

	ctx, cancel := context.WithCancel(s.ctx)
	var runner sync.WaitGroup
	runner.Go(func() {
		// As a Pod would be, it is started again until it can reach the workload cluster.
		wait.UntilWithContext(ctx, func(ctx context.Context) {
			if err := saveKubeconfig(ctx, cluster.GetClient(), namespace, workload); err != nil {
				ginkgo.GinkgoWriter.Println("cannot start the autoscaler yet:", err)
				return
			}
			command := exec.CommandContext(ctx, program,
				"--cloud-provider=clusterapi", "--cloud-config="+*kubeconfig, "--kubeconfig="+workload,
				"--node-group-auto-discovery=clusterapi:namespace="+namespace,
				"--address=127.0.0.1:0", "--leader-elect=false", "--scan-interval=5s",
				"--scale-down-unneeded-time=15s", "--scale-down-delay-after-add=15s",
				"--unremovable-node-recheck-timeout=15s", "--skip-nodes-with-system-pods=false")
			command.Stdout, command.Stderr = log, log
			ginkgo.GinkgoWriter.Println("the autoscaler ended:", command.Run())
		}, 5*time.Second)
	})
	ginkgo.DeferCleanup(func() error {
		cancel()
		runner.Wait()
		return log.Close()
	})
}

// saveKubeconfig writes that of the namespace's one cluster to the file.
func saveKubeconfig(ctx context.Context, kube client.Client, namespace, file string) error {
	var clusters clusterv1.ClusterList
	if err := kube.List(ctx, &clusters, client.InNamespace(namespace)); err != nil {
		return err
	}
	if len(clusters.Items) == 0 {
		return errors.New("there is no Cluster")
	}
	var secret corev1.Secret
	if err := kube.Get(ctx, client.ObjectKey{Namespace: namespace, Name: clusters.Items[0].Name + "-kubeconfig"}, &secret); err != nil {
		return err
	}
	return os.WriteFile(file, secret.Data["value"], 0o600)
}
