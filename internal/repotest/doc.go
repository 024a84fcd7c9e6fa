// Package repotest tests the repository as a whole: its layers, the library's surface, and the README.
package repotest
