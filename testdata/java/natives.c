// The native methods of the programs here.
#include <jni.h>
#include <jvmti.h>
#include <pthread.h>
#include <ucontext.h>
#include <unistd.h>

static __attribute__((noipa)) jlong call_back(JNIEnv *env, jclass class, jlong n) {
	static jmethodID f3;
	if (!f3)
		f3 = (*env)->GetStaticMethodID(env, class, "f3", "(J)J");
	return (*env)->CallStaticLongMethod(env, class, f3, n) + 1;
}

JNIEXPORT jlong JNICALL Java_Chains_f2(JNIEnv *env, jclass class, jlong n) { return call_back(env, class, n) + 1; }

pthread_mutex_t native_mutex = PTHREAD_MUTEX_INITIALIZER;
volatile int locked;

JNIEXPORT void JNICALL Java_Locks_lockNative(JNIEnv *env, jclass class) {
	pthread_mutex_lock(&native_mutex);
	locked++;
}

int *volatile nowhere;

JNIEXPORT void JNICALL Java_Crash_crash(JNIEnv *env, jclass class) { *nowhere = 1; }

static void in_fiber(void) {
	for (;;)
		pause();
}

JNIEXPORT void JNICALL Java_Fiber_enter(JNIEnv *env, jclass class) {
	static char stack[1 << 16];
	static ucontext_t fiber, back;
	getcontext(&fiber);
	fiber.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
	makecontext(&fiber, in_fiber, 0);
	swapcontext(&back, &fiber);
}

/* The VM thread runs these callbacks at a safepoint. */
static void JNICALL stay(jvmtiEnv *jvmti) {
	write(1, "ready\n", 6);
	for (;;)
		pause();
}

static jvmtiIterationControl JNICALL stay_at_object(jlong class_tag, jlong size, jlong *tag, void *data) {
	stay(NULL);
	return JVMTI_ITERATION_ABORT;
}

static jvmtiEnv *tool_interface(JNIEnv *env) {
	JavaVM *vm;
	jvmtiEnv *jvmti;
	jvmtiCapabilities wanted = {.can_generate_garbage_collection_events = 1, .can_tag_objects = 1};
	(*env)->GetJavaVM(env, &vm);
	(*vm)->GetEnv(vm, (void **)&jvmti, JVMTI_VERSION_1_2);
	(*jvmti)->AddCapabilities(jvmti, &wanted);
	return jvmti;
}

JNIEXPORT void JNICALL Java_Pause_inCollection(JNIEnv *env, jclass class) {
	jvmtiEnv *jvmti = tool_interface(env);
	jvmtiEventCallbacks callbacks = {.GarbageCollectionStart = stay};
	(*jvmti)->SetEventCallbacks(jvmti, &callbacks, sizeof callbacks);
	(*jvmti)->SetEventNotificationMode(jvmti, JVMTI_ENABLE, JVMTI_EVENT_GARBAGE_COLLECTION_START, NULL);
	(*jvmti)->ForceGarbageCollection(jvmti);
}

JNIEXPORT void JNICALL Java_Pause_inHeapWalk(JNIEnv *env, jclass class) {
	jvmtiEnv *jvmti = tool_interface(env);
	(*jvmti)->IterateOverHeap(jvmti, JVMTI_HEAP_OBJECT_EITHER, stay_at_object, NULL);
}
