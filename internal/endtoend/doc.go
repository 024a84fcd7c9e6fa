// Package endtoend tests the built program on real processes: that it does them no harm, and that its dumps and profiles are true.
package endtoend
