package upstream

import "sigs.k8s.io/cluster-api/test/e2e"

func machinePool(s *suite) {
	e2e.MachinePoolSpec(s.ctx, func() e2e.MachinePoolInput {
		return e2e.MachinePoolInput{
			E2EConfig:              s.config,
			ClusterctlConfigPath:   *clusterctlConfig,
			BootstrapClusterProxy:  s.cluster,
			ArtifactFolder:         *artifacts,
			InfrastructureProvider: provider,
		}
	})
}
