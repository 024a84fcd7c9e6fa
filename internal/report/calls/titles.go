package calls

import (
	"cmp"
	"slices"

	"github.com/fpstack/fpstack/internal/stack"
)

// retitledTasks gives the tasks of each process that changed its title the last title that it had.
//
// A process has another command after exec too, and is then another program. It is the
// same one if its stacks under both titles go through one executable or one script.
func retitledTasks(p *stack.Profile) map[*stack.Task]*stack.Task {
	titles := map[int][]string{} // of each PID, in the order in which they came
	seen := map[title]bool{}
	for i := range p.Samples {
		if t := titleOf(p, i); t.pid != 0 && !seen[t] {
			seen[t] = true
			titles[t.pid] = append(titles[t.pid], t.command)
		}
	}
	if len(seen) == len(titles) {
		return nil
	}
	programs := map[title]map[string]bool{}
	for i := range p.Samples {
		if t := titleOf(p, i); len(titles[t.pid]) > 1 {
			if programs[t] == nil {
				programs[t] = map[string]bool{}
			}
			addPrograms(programs[t], p.Samples[i].Stack)
		}
	}
	latest := map[title]string{}
	for pid, commands := range titles {
		lastTitle := map[string]string{} // of each executable and script
		for _, command := range slices.Backward(commands) {
			t, final := title{pid, command}, command
			for program := range programs[t] {
				if later, shared := lastTitle[program]; shared {
					final = later
				}
			}
			for program := range programs[t] {
				lastTitle[program] = final
			}
			latest[t] = final
		}
	}
	return renameTasks(p, latest)
}

type title struct {
	pid     int
	command string
}

// titleOf gives a base profile's process a negative PID, since it is another process even if it had the same number.
func titleOf(p *stack.Profile, sample int) title {
	s := &p.Samples[sample]
	switch {
	case s.Task == nil:
		return title{}
	case s.Values[p.Shown] < 0:
		return title{-s.Task.PID, s.Task.Command}
	}
	return title{s.Task.PID, s.Task.Command}
}

func addPrograms(programs map[string]bool, locations []*stack.Location) {
	for _, l := range locations {
		if l.Module != nil && stack.IsExecutable(l.Module.Path) {
			programs[l.Module.Path] = true
		} else if l.Module == nil && l.Frames[0].IsScript() {
			programs[l.Frames[0].File] = true
		}
	}
}

func renameTasks(p *stack.Profile, latest map[title]string) map[*stack.Task]*stack.Task {
	renamed, pointers := map[*stack.Task]*stack.Task{}, map[stack.Task]*stack.Task{}
	for i, s := range p.Samples {
		command, known := latest[titleOf(p, i)]
		if !known {
			continue
		}
		task := *s.Task
		if task.TID == task.PID && task.Thread == task.Command { // the title is the main thread's name
			task.Thread = command
		}
		task.Command = command
		if pointers[task] == nil {
			pointers[task] = &task
		}
		renamed[s.Task] = pointers[task]
	}
	return renamed
}

// nameThreadsFromTheStart gives a thread's first samples, when it still had its process's name, the name that it got next.
func nameThreadsFromTheStart(stacks []Stack) {
	type thread struct {
		unnamed stack.Task
		side    int
	}
	threadOf := func(s *Stack) thread {
		task := *s.Task
		task.Thread = task.Command
		return thread{task, s.side()}
	}
	named := map[thread]*stack.Task{}
	for i := range stacks {
		if s := &stacks[i]; s.Task != nil && s.Task.TID != 0 && s.Task.Thread != s.Task.Command && named[threadOf(s)] == nil {
			named[threadOf(s)] = s.Task
		}
	}
	for i := 0; i < len(stacks) && len(named) > 0; i++ {
		if s := &stacks[i]; s.Task != nil && s.Task.Thread == s.Task.Command {
			s.Task = cmp.Or(named[threadOf(s)], s.Task)
		}
	}
}
