package vkc;

import java.util.concurrent.TimeUnit;

/** The settings of {@link Gpu#loadWith}. Each setter returns this object. */
public final class LoadOptions {
  /** Called on the loading thread. An exception from it ends the load. */
  public interface Progress {
    /** The fraction rises to 1. Returning false cancels the load. */
    boolean report(float fraction);
  }

  String pipelineCachePath;
  int selfTestRuns = 1;
  boolean poll;
  long submissionBudgetNs;
  Progress progress;

  /** A file for this model's compiled pipelines, which makes later loads faster. */
  public LoadOptions pipelineCache(String path) {
    pipelineCachePath = path;
    return this;
  }

  /** How often to run each known answer of a bundle made with --self-test; 0 for never. */
  public LoadOptions selfTestRuns(int runs) {
    if (runs < 0) throw new IllegalArgumentException("selfTestRuns is negative");
    selfTestRuns = runs;
    return this;
  }

  /** Wait by spinning instead of sleeping: a little faster, and hard on a battery. */
  public LoadOptions poll(boolean spin) {
    poll = spin;
    return this;
  }

  /**
   * The most GPU time that one submission should take; 0 for no limit. A budget leaves room for the
   * display's work, and lets {@link Model#cancel} stop a run.
   */
  public LoadOptions submissionBudget(long time, TimeUnit unit) {
    if (time < 0) throw new IllegalArgumentException("submissionBudget is negative");
    submissionBudgetNs = unit.toNanos(time);
    return this;
  }

  public LoadOptions progress(Progress listener) {
    progress = listener;
    return this;
  }
}
