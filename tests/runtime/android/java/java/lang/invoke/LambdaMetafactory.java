package java.lang.invoke;

/** For tests alone: javac compiles a lambda to a call of this, which Android's build rewrites. */
public final class LambdaMetafactory {
  public static native CallSite metafactory(
      MethodHandles.Lookup caller,
      String name,
      MethodType factory,
      MethodType erased,
      MethodHandle body,
      MethodType actual);
}

final class CallSite {}

final class MethodHandle {}

final class MethodType {}

final class MethodHandles {
  static final class Lookup {}
}
