package testprog

import (
	"os"
	"testing"
)

// ReadFile returns a file's content, or ends the test.
func ReadFile(t testing.TB, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return data
}
