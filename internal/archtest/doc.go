// Package archtest holds the tests of other architectures and kernels: one suite that
// runs in a QEMU guest of each, and on this machine for i386, and the tests of their cores.
package archtest
