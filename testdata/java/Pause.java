// Stays at a safepoint: at the start of a collection, in a walk of the heap, or in one collection after another.
public class Pause {
    static native void inCollection();
    static native void inHeapWalk();

    public static void main(String[] args) {
        System.load(args[0]);
        if (args[1].equals("collection")) inCollection();
        if (args[1].equals("walk")) inHeapWalk();
        System.out.println("ready");
        for (;;) System.gc();
    }
}
