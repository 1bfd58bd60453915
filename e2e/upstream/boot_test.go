package upstream

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/onsi/ginkgo/v2"
	"github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/cluster-api/test/framework"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// holdBoots stands in for the script that KCPRemediation expects in preKubeadmCommands, since the fake cloud's
// instances run no command. Each boot in the namespace waits until the spec writes "pass" in its ConfigMap.
//
// EDIT: on a real cloud, put that script in flavours/kcp-remediation.patch.yaml, and delete this file.
func (s *suite) holdBoots(cluster framework.ClusterProxy, namespace string) {
	gomega.Expect(flag.Args()).NotTo(gomega.BeEmpty(), "this spec holds boots at the testbed's cloud; leave out --kubeconfig")
	gomega.Expect(publishClusterInfo(s.ctx, cluster)).To(gomega.Succeed())

	tag := "capi.acme/namespace=" + namespace
	var fault struct{ ID string }
	gomega.Expect(cloud(s.ctx, &fault, "faults", "add", "hold-boot", "--tag", tag)).To(gomega.Succeed())

	ctx, cancel := context.WithCancel(s.ctx)
	var relay sync.WaitGroup
	relay.Go(func() {
		wait.UntilWithContext(ctx, func(ctx context.Context) {
			if err := relaySignal(ctx, cluster.GetClient(), namespace, tag); err != nil {
				ginkgo.GinkgoWriter.Println("cannot relay the boot signal yet:", err)
			}
		}, time.Second)
	})
	ginkgo.DeferCleanup(func() error {
		cancel()
		relay.Wait()
		return cloud(s.ctx, &fault, "faults", "remove", fault.ID)
	})
}

// relaySignal releases the held instance if the spec asks for it, and then acknowledges.
func relaySignal(ctx context.Context, kube client.Client, namespace, tag string) error {
	var signal corev1.ConfigMap
	if err := kube.Get(ctx, client.ObjectKey{Namespace: namespace, Name: "mhc-test"}, &signal); err != nil {
		return client.IgnoreNotFound(err)
	}
	if signal.Data["signal"] != "pass" {
		return nil
	}
	var instances []struct{ ID string }
	if err := cloud(ctx, &instances, "instances", "list", "--live", "--tag", tag); err != nil {
		return err
	}
	for _, instance := range instances {
		var node struct{ State string }
		if err := cloud(ctx, &node, "instances", "node", instance.ID); err != nil {
			return err
		}
		if node.State != "held" {
			continue
		}
		if err := cloud(ctx, new(any), "instances", "release", instance.ID); err != nil {
			return err
		}
		before := client.MergeFrom(signal.DeepCopy())
		signal.Data["signal"] = "ack-pass"
		return kube.Patch(ctx, &signal, before)
	}
	return nil
}

// publishClusterInfo writes what kubeadm would have. Specs read the management cluster's address there.
func publishClusterInfo(ctx context.Context, cluster framework.ClusterProxy) error {
	config, err := clientcmd.Write(clientcmdapi.Config{
		Clusters: map[string]*clientcmdapi.Cluster{"": {Server: cluster.GetRESTConfig().Host}},
	})
	if err != nil {
		return err
	}
	return client.IgnoreAlreadyExists(cluster.GetClient().Create(ctx, &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespacePublic, Name: "cluster-info"},
		Data:       map[string]string{"kubeconfig": string(config)},
	}))
}

// cloud runs the fake cloud's client, and reads its reply.
func cloud(ctx context.Context, reply any, arguments ...string) error {
	command := exec.CommandContext(ctx, flag.Arg(0), slices.Concat(flag.Args()[1:], arguments, []string{"-o", "json"})...)
	var stderr strings.Builder
	command.Stderr = &stderr
	output, err := command.Output()
	if err != nil {
		return fmt.Errorf("fakecloud %v: %w: %s", arguments, err, &stderr)
	}
	return json.Unmarshal(output, reply)
}
