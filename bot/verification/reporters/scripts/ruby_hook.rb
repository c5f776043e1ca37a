# Reports the results of RSpec, minitest and test-unit, by the protocol in library.sh.
# It requires no library, since that could activate a gem version that the Gemfile excludes.
module ProofbotReporter
  DIRECTORY = File.dirname(__FILE__)
  VARIABLES = %w[PATH RUBYOPT PROOFBOT_IGNORE_TESTS].freeze

  # One invocation of a runner. It records nothing if another runner started it.
  class Run
    def initialize
      @pid = Process.pid
      @environment = VARIABLES.map { |name| [name, ENV[name]] }.to_h
      @report = open_report unless ENV["PROOFBOT_IGNORE_TESTS"]
      ENV["PROOFBOT_IGNORE_TESTS"] = "1"
      ENV["PATH"] &&= ENV["PATH"].gsub("#{DIRECTORY}/bin:", "")
      options = ENV["RUBYOPT"].to_s.sub("-r#{__FILE__}", "").strip
      ENV["RUBYOPT"] = options.empty? ? nil : options
    end

    def record_result(status, name)
      @report.syswrite("#{status}\t#{name.to_s.b.split.join(" ")}\n") if reporting?
    rescue SystemCallError
      nil # A test may have closed the descriptor.
    end

    def finish
      @environment.each { |name, value| ENV[name] = value }
      return unless reporting?

      @report.close
      File.delete("#{DIRECTORY}/running/#{@pid}")
    rescue StandardError
      nil # The project may have replaced File, and a failure to report must not fail its tests.
    end

    private

    def reporting?
      @report && !@report.closed? && @pid == Process.pid
    end

    def open_report
      File.open(IO.popen(["/bin/bash", "#{DIRECTORY}/open_report.sh"], &:read), "ab")
    rescue StandardError
      nil
    end
  end

  module MinitestReporter
    def start(*)
      @proofbot_run = Run.new
      super
    end

    def record(result)
      if @proofbot_run
        status = result.passed? ? :passed : :failed
        status = :skipped if result.skipped?
        class_name = result.respond_to?(:klass) ? result.klass : result.class
        @proofbot_run.record_result(status, "#{class_name}##{result.name}")
      end
      super
    end

    def report(*)
      @proofbot_run&.finish
      super
    end
  end

  module RSpecReporter
    STATUSES = { example_passed: :passed, example_failed: :failed, example_pending: :skipped }

    def start(*)
      @proofbot_run = Run.new unless ::RSpec.configuration.dry_run?
      super
    end

    STATUSES.each do |name, status|
      define_method(name) do |example|
        @proofbot_run&.record_result(status, example.full_description)
        super(example)
      end
    end

    def finish(*)
      super
    ensure
      @proofbot_run&.finish
    end
  end

  module TestUnitMediator
    def run(*)
      run = Run.new
      faults = []
      add_listener(::Test::Unit::TestResult::FAULT) { |fault| faults << fault }
      add_listener(::Test::Unit::TestCase::FINISHED) do |name|
        faults.reject! { |fault| fault.is_a?(::Test::Unit::Notification) }
        status = faults.empty? ? :passed : :skipped
        status = :failed if faults.any? { |fault| fault.label.match?(/Failure|Error/) }
        run.record_result(status, name)
        faults.clear
      end
      super
    ensure
      run&.finish
    end
  end

  PATCHES = {
    "Minitest::CompositeReporter" => MinitestReporter,
    "RSpec::Core::Reporter" => RSpecReporter,
    "Test::Unit::UI::TestRunnerMediator" => TestUnitMediator
  }.freeze
  # A class may override `name`.
  GET_NAME = Module.instance_method(:name)

  unless ENV["PROOFBOT_IGNORE_TESTS"]
    TracePoint.trace(:end) do |event|
      patch = PATCHES[GET_NAME.bind(event.self).call]
      event.self.prepend(patch) if patch
    end
  end
end
