// Package upstream runs Cluster API's own e2e specs against this provider. `cargo dev upstream` builds and starts it.
//
// One process runs one spec, because registering some of them changes Gomega's defaults for the whole process.
package upstream

import (
	"context"
	"flag"
	"fmt"
	"os"
	"testing"

	"github.com/onsi/ginkgo/v2"
	"github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/klog/v2"
	"sigs.k8s.io/cluster-api/test/framework"
	"sigs.k8s.io/cluster-api/test/framework/clusterctl"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/yaml"
)

// The arguments after these flags are the command of the fake cloud's client, if there is one.
var (
	listSpecs        = flag.Bool("e2e.list", false, "print the specs' names and marks, and run none")
	specName         = flag.String("e2e.spec", "", "the spec to run")
	kubeconfig       = flag.String("e2e.kubeconfig", "", "the management cluster, with the provider installed")
	clusterctlConfig = flag.String("e2e.clusterctl-config", "", "a config that names the release")
	release          = flag.String("e2e.release", "", "this process's own copy of the release, which gets the flavours")
	provider         = flag.String("e2e.provider", "", "NAME:VERSION; with the version, clusterctl needs no inventory")
	artifacts        = flag.String("e2e.artifacts", "", "the folder for what the spec dumps")
)

// suite is what every spec is given.
type suite struct {
	ctx     context.Context
	config  *clusterctl.E2EConfig
	cluster framework.ClusterProxy
}

func TestMain(m *testing.M) {
	flag.Parse()
	if *listSpecs {
		for _, spec := range specs {
			fmt.Println(spec.name, marks[spec.name])
		}
		return
	}
	m.Run()
}

func TestSpec(t *testing.T) {
	gomega.RegisterFailHandler(ginkgo.Fail)
	klog.SetOutput(ginkgo.GinkgoWriter)
	ctrl.SetLogger(klog.Background())

	s := &suite{ctx: t.Context(), config: &clusterctl.E2EConfig{}}
	ginkgo.BeforeSuite(func() {
		text, err := os.ReadFile("config.yaml")
		gomega.Expect(err).NotTo(gomega.HaveOccurred())
		gomega.Expect(yaml.UnmarshalStrict(text, s.config)).To(gomega.Succeed(), "config.yaml")
		gomega.Expect(addFlavours("flavours", *release)).To(gomega.Succeed())

		scheme := runtime.NewScheme()
		framework.TryAddDefaultSchemes(scheme)
		s.cluster = framework.NewClusterProxy("management", *kubeconfig, scheme)
	})
	for _, spec := range specs {
		if spec.name == *specName {
			ginkgo.Describe(spec.name, func() { spec.register(s) })
			ginkgo.RunSpecs(t, spec.name)
			return
		}
	}
	t.Fatalf("there is no spec %q; run this through `cargo dev upstream`", *specName)
}
