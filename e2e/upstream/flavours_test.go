package upstream

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	jsonpatch "github.com/evanphx/json-patch/v5"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"
)

// overlay makes a flavour from a shipped template, so that the specs test what users get. It names objects as KIND/NAME.
type overlay struct {
	Base   string                     `json:"base"`
	Remove []string                   `json:"remove"`
	Patch  map[string]jsonpatch.Patch `json:"patch"`
}

var documentSeparator = regexp.MustCompile(`(?m)^---\s*$`)

// addFlavours puts the folder's flavours in the release. NAME.patch.yaml is an overlay; any other file is copied.
func addFlavours(folder, release string) error {
	entries, err := os.ReadDir(folder)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		name := entry.Name()
		text, err := os.ReadFile(filepath.Join(folder, name))
		if err != nil {
			return err
		}
		if flavour, isOverlay := strings.CutSuffix(name, ".patch.yaml"); isOverlay {
			if text, err = render(text, release); err != nil {
				return fmt.Errorf("%s: %w", filepath.Join(folder, name), err)
			}
			name = "cluster-template-" + flavour + ".yaml"
		}
		if err := os.WriteFile(filepath.Join(release, name), text, 0o600); err != nil {
			return err
		}
	}
	return nil
}

func render(overlayText []byte, release string) ([]byte, error) {
	var changes overlay
	if err := yaml.UnmarshalStrict(overlayText, &changes); err != nil {
		return nil, err
	}
	base, err := os.ReadFile(filepath.Join(release, changes.Base))
	if err != nil {
		return nil, err
	}
	var documents, found []string
	for _, document := range documentSeparator.Split(string(base), -1) {
		var object metav1.PartialObjectMetadata
		if err := yaml.Unmarshal([]byte(document), &object); err != nil {
			return nil, fmt.Errorf("%s must be YAML before its variables are filled in: %w", changes.Base, err)
		}
		id := object.Kind + "/" + object.Name
		found = append(found, id)
		if slices.Contains(changes.Remove, id) {
			continue
		}
		if patch, ok := changes.Patch[id]; ok {
			if document, err = patched(document, patch); err != nil {
				return nil, fmt.Errorf("%s: %w", id, err)
			}
		}
		documents = append(documents, document)
	}
	for _, id := range slices.AppendSeq(changes.Remove, maps.Keys(changes.Patch)) {
		if !slices.Contains(found, id) {
			return nil, fmt.Errorf("%s has no %s, only %v", changes.Base, id, found)
		}
	}
	return []byte(strings.Join(documents, "\n---\n")), nil
}

func patched(document string, patch jsonpatch.Patch) (string, error) {
	object, err := yaml.YAMLToJSON([]byte(document))
	if err != nil {
		return "", err
	}
	if object, err = patch.Apply(object); err != nil {
		return "", err
	}
	text, err := yaml.JSONToYAML(object)
	return string(text), err
}
