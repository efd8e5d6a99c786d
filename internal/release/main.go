// Command release builds qflow's archives into a folder: each has a static
// binary, the manual and the examples. Run it in the root of a checkout:
//
//	go run ./internal/release [-version v1.2.3] [-out dist] [linux/amd64 ...]
package main

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"cmp"
	"compress/gzip"
	"crypto/sha256"
	"flag"
	"fmt"
	"io/fs"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

var allTargets = []string{"linux/amd64", "linux/arm64", "darwin/amd64", "darwin/arm64", "windows/amd64"}

func main() {
	log.SetFlags(0)
	version := flag.String("version", "", "the version that the binary reports (default: from git describe)")
	out := flag.String("out", "dist", "the folder for the archives")
	flag.Parse()
	targets := flag.Args()
	if len(targets) == 0 {
		targets = allTargets
	}
	if err := release(*version, *out, targets); err != nil {
		log.Fatal(err)
	}
}

func release(version, out string, targets []string) (err error) {
	if version == "" {
		if version, err = git("describe", "--tags", "--always", "--dirty"); err != nil {
			return err
		} else if !strings.HasPrefix(version, "v") { // there is no tag yet
			version = "v0.0.0-g" + version
		}
	}
	if err := os.MkdirAll(out, 0o755); err != nil {
		return err
	}
	var sums []byte
	for _, target := range targets {
		name, archive, err := build(version, target)
		if err != nil {
			return fmt.Errorf("%s: %w", target, err)
		}
		if err := os.WriteFile(filepath.Join(out, name), archive, 0o644); err != nil {
			return err
		}
		sums = fmt.Appendf(sums, "%x  %s\n", sha256.Sum256(archive), name)
		fmt.Println(filepath.Join(out, name))
	}
	return os.WriteFile(filepath.Join(out, "SHA256SUMS"), sums, 0o644)
}

func build(version, target string) (name string, archive []byte, err error) {
	stage, err := os.MkdirTemp("", "qflow-release")
	if err != nil {
		return "", nil, err
	}
	defer os.RemoveAll(stage)
	system, arch, _ := strings.Cut(target, "/")
	name = fmt.Sprintf("qflow-%s-%s-%s", version, system, arch)
	folder := filepath.Join(stage, name)

	compile := exec.Command("go", "build", "-trimpath", "-ldflags", "-s -w -X main.release="+version, "-o", folder+"/", "./cmd/qflow")
	compile.Env, compile.Stderr = append(os.Environ(), "CGO_ENABLED=0", "GOOS="+system, "GOARCH="+arch), os.Stderr
	if err := cmp.Or(compile.Run(), copyManual(folder)); err != nil {
		return "", nil, err
	}
	if system == "windows" {
		archive, err = zipped(os.DirFS(stage))
		return name + ".zip", archive, err
	}
	archive, err = tarred(os.DirFS(stage))
	return name + ".tar.gz", archive, err
}

// copyManual copies only what git tracks, so that no stray file is published.
func copyManual(to string) error {
	tracked, err := git("ls-files", "README.md", "CHANGELOG.md", "LICENSE*", "docs", "configs", "testdata", "deploy", ":!*_test.go")
	if err != nil {
		return err
	}
	for path := range strings.SplitSeq(tracked, "\n") {
		content, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		path = filepath.Join(to, path)
		if err := cmp.Or(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, content, 0o644)); err != nil {
			return err
		}
	}
	return nil
}

func git(args ...string) (string, error) {
	cmd := exec.Command("git", args...)
	cmd.Stderr = os.Stderr
	output, err := cmd.Output()
	return strings.TrimSpace(string(output)), err
}

func zipped(files fs.FS) ([]byte, error) {
	var archive bytes.Buffer
	w := zip.NewWriter(&archive)
	err := cmp.Or(w.AddFS(files), w.Close())
	return archive.Bytes(), err
}

func tarred(files fs.FS) ([]byte, error) {
	var archive bytes.Buffer
	compressor := gzip.NewWriter(&archive)
	w := tar.NewWriter(compressor)
	err := cmp.Or(w.AddFS(files), w.Close(), compressor.Close())
	return archive.Bytes(), err
}
